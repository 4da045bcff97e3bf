"""Restarting what fails, and giving up when that does not help."""

import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import trio

log = logging.getLogger("actors")

Child = Callable[[], Awaitable[object]]


class Escalated(Exception):
    """A child failed too often. Its last error is the cause."""


@dataclass
class Supervisor:
    """Waits `first_delay` before a restart, doubling to `last_delay` while failures keep coming.

    More than `max_restarts` of one child within `window` seconds raise `Escalated`, to whoever supervises
    this supervisor.
    """

    first_delay: float = 0.02
    last_delay: float = 2.0
    max_restarts: int = 10
    window: float = 30.0
    restarts: Counter[str] = field(default_factory=Counter)

    async def run(self, children: Mapping[str, Child]) -> None:
        """Keep every child running. Each is restarted alone; one that escalates ends them all."""
        async with trio.open_nursery() as nursery:
            for name, child in children.items():
                nursery.start_soon(self.keep, name, child, name=name)

    async def keep(self, name: str, child: Child) -> None:
        """Run one child until it returns."""
        failures: deque[float] = deque()
        while True:
            try:
                await child()
                return
            except Exception as error:
                now = trio.current_time()
                failures.append(now)
                while failures[0] < now - self.window:
                    failures.popleft()
                if len(failures) > self.max_restarts:
                    raise Escalated(f"{name} failed {len(failures)} times in {self.window:g} s") from error
                log.exception("%s crashed, and will restart", name)
                self.restarts[name] += 1
            await trio.sleep(min(self.first_delay * 2 ** (len(failures) - 1), self.last_delay))
