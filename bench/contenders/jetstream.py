"""NATS JetStream on loopback with file storage, through nats-py.

A batch is published without waiting and then confirmed as a whole. The reader has a durable push consumer,
and acknowledges a batch with one message. JetStream by default answers before it syncs, so it promises less
than the others do.
"""

import asyncio
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import nats
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

from bench.contenders import Contender, Letter, Reader, Sender, Site, server
from tests.machines import eventually


@dataclass
class _Sender(Sender):
    stream: JetStreamContext

    async def send(self, to: str, body: str) -> None:
        await self.stream.publish(to, body.encode(), timeout=60)

    async def send_many(self, letters: Sequence[Letter]) -> None:
        for confirmation in [await self.stream.publish_async(to, body.encode()) for to, body in letters]:
            await confirmation


@dataclass
class _Reader(Reader):
    arrived: list[Msg] = field(default_factory=list)
    taken: list[Msg] = field(default_factory=list)
    news: asyncio.Event = field(default_factory=asyncio.Event)

    async def deliver(self, message: Msg) -> None:
        self.arrived.append(message)
        self.news.set()

    async def receive(self, limit: int, wait: float) -> list[str]:
        if not self.arrived:
            self.news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self.news.wait()
        self.taken, self.arrived = self.arrived[:limit], self.arrived[limit:]
        return [message.data.decode() for message in self.taken]

    async def ack(self) -> None:
        await self.taken[-1].ack_sync(60)


@dataclass
class _Port(Site):
    url: str

    async def sender(self, name: str) -> Sender:
        return _Sender((await nats.connect(self.url)).jetstream())

    async def readers(self, names: Sequence[str]) -> list[Reader]:
        stream = (await nats.connect(self.url)).jetstream()
        readers: list[Reader] = []
        for name in names:
            readers.append(reader := _Reader())
            config = api.ConsumerConfig(ack_policy=api.AckPolicy.ALL, max_ack_pending=20_000)
            await stream.subscribe(name, durable=name, cb=reader.deliver, manual_ack=True, config=config)
        return readers

    async def create(self, names: Sequence[str]) -> None:
        connection = await nats.connect(self.url)
        await connection.jetstream().add_stream(name="mail", subjects=list(names), storage=api.StorageType.FILE)
        await connection.close()


@dataclass
class Nats(Contender):
    program: str
    name: str = "NATS"
    most = 50_000

    def describe(self) -> str:
        release = subprocess.check_output([self.program, "--version"], text=True).split()[-1].lstrip("v")
        return f"NATS {release} JetStream, which answers before it syncs; nats-py {version('nats-py')}"

    @contextmanager
    def serve(self, folder: Path, names: Sequence[str]) -> Iterator[Site]:
        with server([self.program, "-js", "-sd", str(folder), "-a", "127.0.0.1", "-p", "-1"], folder) as pid:
            eventually(lambda: "Server is ready" in (folder / "log").read_text())
            (address,) = re.findall(r"client connections on (\S+)", (folder / "log").read_text())
            site = _Port(f"nats://{address}", servers={"server": pid})
            asyncio.run(site.create(names))
            yield site
