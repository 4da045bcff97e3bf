"""The team bus of crabcode, which has no server: its sender and reader share one process.

It syncs each message by itself. Each acknowledgement rewrites the whole inbox, so it is given a short burst
and acknowledges only whole batches, both of which favour it. Its queue is made large enough to drop nothing.
Acknowledging queues again what was taken and is still unread, so the reader skips ids that it has seen.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.contenders import Contender, Letter, Reader, Sender, Site


@dataclass
class _Agent(Sender, Reader):
    bus: Any
    name: str
    taken: list[Any] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)

    async def send(self, to: str, body: str) -> None:
        await self.bus.send(from_agent=self.name, to_agent=to, text=body)

    async def send_many(self, letters: Sequence[Letter]) -> None:
        for to, body in letters:
            await self.send(to, body)

    async def receive(self, limit: int, wait: float) -> list[str]:
        self.taken = []
        while len(self.taken) < limit:
            if (message := self.bus.try_receive(self.name) or await self.bus.receive(self.name, wait)) is None:
                break
            if message.id not in self.seen:
                self.seen.add(message.id)
                self.taken.append(message)
        return [message.text for message in self.taken]

    async def ack(self) -> None:
        await self.bus.mark_read(self.name, [message.id for message in self.taken])


@dataclass
class _Folder(Site):
    path: Path
    in_one_process = True

    @cached_property
    def _bus(self) -> Any:
        module = import_module("crabcode_core.team.message_bus")
        config = module.TeamConfig(name="bench", backpressure_queue_size=Crabcode.most)
        return module.TeamMessageBus("bench", config, storage_root=self.path)

    async def sender(self, name: str) -> Sender:
        return _Agent(self._bus, name)

    async def readers(self, names: Sequence[str]) -> list[Reader]:
        for name in names:
            self._bus.register_agent(name)
        return [_Agent(self._bus, name) for name in names]


class Crabcode(Contender):
    name = "crabcode"
    most = 1000

    def describe(self) -> str:
        return f"crabcode {version('crabcode')} team bus, in one process, which syncs each message"

    @contextmanager
    def serve(self, folder: Path, names: Sequence[str]) -> Iterator[Site]:
        yield _Folder(folder)
