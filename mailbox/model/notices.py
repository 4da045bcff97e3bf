"""The words of notices and receipts."""

import time
from collections.abc import Sequence
from functools import lru_cache

MAX_QUOTE = 100


@lru_cache(maxsize=64)
def utc(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def first_line(body: str) -> str:
    """The first line that is not blank, shortened, with nothing in it that a terminal would obey."""
    lines = body.lstrip()[:MAX_QUOTE].splitlines()
    return printable(lines[0]).strip() if lines else ""


def failure(recipient: str, sent_at: float, reason: str, body: str, *, may_have_crossed: bool) -> str:
    lead = "Not confirmed" if may_have_crossed else "Not delivered"
    text = f"{lead}: your message to {recipient}, sent {utc(int(sent_at))}: {reason}"
    quote = first_line(body)
    return f"{text}\n> {quote}" if quote else text


def receipt(reader: str, ids: Sequence[str]) -> str:
    return f"Read by {reader}: {' '.join(ids)}"


def held(person: str, sender: str, recipient: str, ids: Sequence[str]) -> str:
    few = len(ids) <= 5
    which = " ".join(ids) if few else "ID..."
    count = "1 message" if len(ids) == 1 else f"{len(ids):,} messages"
    return (
        f"Held: {count} from {sender} ({person}) to {recipient}. See: mailbox held\n"
        f"Settle with: mailbox approve {which}   or: mailbox reject {which}\n"
        f"To stop holding this person's mail: mailbox policy accept --from {person}"
    )
