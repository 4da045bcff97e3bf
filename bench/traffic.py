"""The work that every contender is given: senders, one reader, and the check of all that was read."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from bench import bodies, crew
from bench.contenders import Site
from bench.crew import Role, Shift, Stopwatch
from bench.meters import percentile, require
from bench.sheet import P50, P99, RATE

BATCH = 500
_PATIENCE = 60


@dataclass(frozen=True)
class Load:
    each: int  # messages from each sender
    size: int = bodies.SIZE
    batch: int = BATCH  # of a send; 1 is a plain `send`. The reader always takes up to BATCH.
    senders: int = 1
    mailboxes: int = 1  # message n goes to mailbox n modulo this
    pause: float = 0  # seconds before each send; with one, each message's times are kept

    @property
    def count(self) -> int:
        return self.each * self.senders

    @property
    def names(self) -> list[str]:
        return [f"reader{n}" for n in range(self.mailboxes)]


async def send(site: Site, load: Load, which: int, watch: Stopwatch) -> None:
    sender, names = await site.sender(f"sender{which}"), load.names
    numbers = range(which * load.each, (which + 1) * load.each)
    letters = [(names[number % len(names)], bodies.body(number, load.size)) for number in numbers]
    async with watch.timing("sender") as span:
        for start in range(0, len(letters), load.batch):
            if load.pause:
                await asyncio.sleep(load.pause)
                span.stamps.append(time.monotonic())
            if load.batch == 1:
                await sender.send(*letters[start])
            else:
                await sender.send_many(letters[start : start + load.batch])
        await sender.finish()


async def read(site: Site, load: Load, watch: Stopwatch) -> None:
    """Visit the readers in turn, taking and acknowledging what each has, until all the mail has come."""
    readers = await site.readers(load.names)
    due = [len(range(n, load.count, len(readers))) for n in range(len(readers))]
    got: list[list[str]] = [[] for _ in readers]
    async with watch.timing("reader") as span:
        while any(due):
            for n, reader in enumerate(readers):
                if due[n] > 0:
                    texts = await reader.receive(min(BATCH, due[n]), _PATIENCE)
                    if load.pause:
                        span.stamps += [time.monotonic()] * len(texts)
                    require(0 < len(texts) <= due[n], "messages were lost, or read more than once")
                    await reader.ack()
                    got[n] += texts
                    due[n] -= len(texts)
    for reader in readers:
        require(not await reader.receive(1, 0), "more was read than was sent")
    check(load, got)


def check(load: Load, got: list[list[str]]) -> None:
    """Each message came once, whole, to its reader, and after the earlier ones from its sender to its mailbox."""
    latest: dict[tuple[int, int], int] = {}
    for n, texts in enumerate(got):
        numbers = [bodies.number_of(text) for text in texts]
        require(sorted(numbers) == list(range(n, load.count, len(got))), "messages were lost, doubled or misdirected")
        for number, text in zip(numbers, texts, strict=True):
            require(text == bodies.body(number, load.size), f"message {number} was altered")
            route = number // load.each, number % load.mailboxes
            require(number > latest.get(route, -1), f"message {number} came out of order")
            latest[route] = number


def senders(site: Site, load: Load) -> list[list[Role]]:
    return [[partial(send, site, load, which)] for which in range(load.senders)]


def reader(site: Site, load: Load) -> list[list[Role]]:
    return [[partial(read, site, load)]]


def exchange(site: Site, load: Load) -> Shift:
    processes = reader(site, load) + senders(site, load)
    return crew.work([[role for (role,) in processes]] if site.in_one_process else processes, site.servers)


def throughput(shift: Shift, load: Load) -> dict[str, float]:
    """The rate, and how much of a core each side used meanwhile."""
    used = {"sender": shift.cpu("sender"), "reader": shift.cpu("reader"), **shift.server_cpu}
    shares = {f"{side} CPU (%)": seconds / shift.seconds * 100 for side, seconds in used.items()}
    return {RATE: load.count / shift.seconds, **shares}


def delays(shift: Shift) -> dict[str, float]:
    """From the start of each send to the reader's having the body."""
    pairs = zip(shift.stamps("sender"), shift.stamps("reader"), strict=True)
    times = [(received - sent) * 1000 for sent, received in pairs]
    return {P50: percentile(times, 50), P99: percentile(times, 99)}
