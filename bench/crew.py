"""Worker processes that get ready, start together, and report when they began and ended."""

import asyncio
import gc
import multiprocessing
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait

from bench.meters import Invalid, cpu_seconds, require

_PATIENCE = 300
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["bench.scenarios", "redis.asyncio"])  # what is not installed is passed over


@dataclass
class Span:
    """One role's timed part. The monotonic clock is the same in every process."""

    role: str
    began: float = 0
    ended: float = 0
    cpu: float = 0
    stamps: list[float] = field(default_factory=list)


class Stopwatch:
    """A worker's side: everything outside `timing` is set-up or checking."""

    def __init__(self, pipe: Connection, roles: int) -> None:
        self._pipe = pipe
        self._ready, self._done = asyncio.Barrier(roles), asyncio.Barrier(roles)
        self._spans: list[Span] = []

    @asynccontextmanager
    async def timing(self, role: str) -> AsyncIterator[Span]:
        span = Span(role)
        self._spans.append(span)
        if await self._ready.wait() == 0:
            gc.freeze()  # the benchmark's own objects should not slow a client's collections
            self._meet()
        await self._ready.wait()
        span.began, cpu = time.monotonic(), time.process_time()
        yield span
        span.ended = time.monotonic()
        span.cpu = (time.process_time() - cpu) / self._ready.parties
        if await self._done.wait() == 0:
            self._meet()
        await self._done.wait()

    def _meet(self) -> None:
        self._pipe.send(self._spans)
        self._pipe.recv()


Role = Callable[[Stopwatch], Awaitable[None]]


@dataclass
class Shift:
    spans: list[Span]
    server_cpu: dict[str, float]  # seconds used meanwhile
    server_clock: dict[str, float]  # seconds used in all, by the end

    @property
    def began(self) -> float:
        return min(span.began for span in self.spans if span.role == "sender")

    @property
    def seconds(self) -> float:
        """From the first send to the end of the last role."""
        return max(span.ended for span in self.spans) - self.began

    def cpu(self, role: str) -> float:
        return sum(span.cpu for span in self.spans if span.role == role)

    def stamps(self, role: str) -> list[float]:
        return [stamp for span in self.spans if span.role == role for stamp in span.stamps]


def work(processes: Sequence[Sequence[Role]], servers: Mapping[str, int]) -> Shift:
    """Run each list of roles in a process of its own, and meter the servers while they are timed."""
    with _started(processes) as pipes:
        _hear(pipes)
        before = {name: cpu_seconds(pid) for name, pid in servers.items()}
        _release(pipes)
        spans = _hear(pipes)
        after = {name: cpu_seconds(pid) for name, pid in servers.items()}
        _release(pipes)
        _hear(pipes)
    return Shift(spans, {name: after[name] - before[name] for name in servers}, after)


@contextmanager
def _started(processes: Sequence[Sequence[Role]]) -> Iterator[list[Connection]]:
    pipes, workers = [], []
    try:
        for roles in processes:
            ours, theirs = _context.Pipe()
            worker = _context.Process(target=_worker, args=(roles, theirs), daemon=True)
            worker.start()
            theirs.close()
            pipes.append(ours)
            workers.append(worker)
        yield pipes
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _hear(pipes: list[Connection]) -> list[Span]:
    spans, silent = [], list(pipes)
    while silent:
        ready = wait(silent, _PATIENCE)
        require(ready, f"a worker said nothing for {_PATIENCE} s")
        for pipe in [pipe for pipe in silent if pipe in ready]:
            if isinstance(report := pipe.recv(), str):
                raise Invalid(f"a worker failed:\n{report}")
            spans += report
            silent.remove(pipe)
    return spans


def _release(pipes: list[Connection]) -> None:
    for pipe in pipes:
        pipe.send(None)


def _worker(roles: Sequence[Role], pipe: Connection) -> None:
    async def play() -> None:
        watch = Stopwatch(pipe, len(roles))
        try:
            await asyncio.gather(*(role(watch) for role in roles))
            pipe.send([])
        except Exception:
            pipe.send(traceback.format_exc())
        pipe.recv()  # until it is killed

    asyncio.run(play())
