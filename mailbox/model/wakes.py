"""When to try a door again, and when to stop."""

from msgspec import Struct

from mailbox.model.settings import Settings


class Wake(Struct, frozen=True):
    """A run of failed attempts. A mailbox whose last attempt went well has none."""

    since: float
    attempts: int
    reason: str
    next_try: float | None  # None once it has expired
    through: int  # the position of the newest mail that it covers; later mail arms an expired wake
    detail: str = ""  # for this machine's eyes only, such as a command's last words

    @property
    def explanation(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason

    @property
    def expired(self) -> bool:
        return self.next_try is None


def backoff(failures: int, first: float, last: float) -> float:
    return min(first * 2.0 ** min(failures - 1, 64), last)


def failed(wake: Wake | None, reason: str, detail: str, through: int, now: float, settings: Settings) -> Wake:
    since, attempts = (wake.since, wake.attempts + 1) if wake else (now, 1)
    spent = attempts >= settings.wake_attempts and now - since >= settings.wake_lifetime
    next_try = None if spent else now + backoff(attempts, settings.retry_first, settings.retry_last)
    return Wake(since, attempts, reason, next_try, through, detail)


def remark(wake: Wake | None) -> str | None:
    """What senders see beside `filed`."""
    if wake is not None and wake.expired:
        return f"unread, and the wake expired after {wake.attempts} attempts: {wake.reason}"
    return None
