"""Rates, from the first send to the last acknowledgement."""

from dataclasses import replace

from bench import traffic
from bench.contenders import Contender
from bench.contenders.ours import Homes, Mailbox, catch_up
from bench.meters import cpu_seconds
from bench.run import Run
from bench.sheet import RATE, Sheet
from bench.traffic import Load

BURST = 100_000
_INDEXED = "mailbox, counting its index"


def race(run: Run, sheet: Sheet, load: Load, *contenders: Contender | None, suffix: str = "") -> None:
    """A row for each contender, on a fresh server each time."""
    for contender in run.alternate(*contenders):
        share = _share(load, contender)
        with run.serve(contender, share.names) as site:
            sheet.add(contender.name + suffix, traffic.throughput(traffic.exchange(site, share), share))


def _share(load: Load, contender: Contender) -> Load:
    return replace(load, each=min(load.each, contender.most // load.senders))


def burst(run: Run, sheet: Sheet) -> None:
    """A burst through one daemon: send, sync, receive, acknowledge.

    100,000 bodies of 256 bytes, 500 to a batch, from one process to another. NATS gets 50,000 and crabcode
    1,000. The daemon indexes for search only when mail pauses, which no peer does at all; the row that counts
    its index adds the CPU time from the end of the burst until a search is answered.
    """
    load = Load(run.scaled(BURST))
    for contender in run.alternate(Mailbox(), run.redis, run.nats, run.crabcode):
        share = _share(load, contender)
        with run.serve(contender, share.names) as site:
            shift = traffic.exchange(site, share)
            sheet.add(contender.name, traffic.throughput(shift, share))
            if isinstance(site, Homes):
                catch_up(site.near)
                indexing = cpu_seconds(site.servers["server"]) - shift.server_clock["server"]
                rate, cost = share.count / (shift.seconds + indexing), indexing / share.count * 1e6
                sheet.add(_INDEXED, {RATE: rate, "indexing (µs a message)": cost})
    for peer, goal in (("Redis", 2), ("NATS", 4), ("crabcode", 50)):
        sheet.ratio("mailbox", peer, RATE, at_least=goal)
    sheet.ratio(_INDEXED, "Redis", RATE)


def linked(run: Run, sheet: Sheet) -> None:
    """The burst across two linked daemons, over TLS, beside Redis on one machine.

    The sender uses one daemon and the reader the other, so each message is synced by both. The daemons belong
    to different people, and share this machine's cores and disk.
    """
    race(run, sheet, Load(run.scaled(BURST)), Mailbox("mailbox, linked", linked=True), run.redis)
    sheet.ratio("mailbox, linked", "Redis", RATE, at_least=1.2)


def crowd_load(run: Run, each: int) -> Load:
    return Load(run.scaled(each, 3), batch=1, senders=32)


def crowd(run: Run, sheet: Sheet) -> None:
    """32 clients, each sending one message at a time.

    Each is a process that sends 400 messages and waits for each to be confirmed. One reader takes and
    acknowledges them meanwhile. The senders' CPU is their sum.
    """
    race(run, sheet, crowd_load(run, 400), Mailbox(), run.redis, run.nats)
    sheet.ratio("mailbox", "Redis", RATE, at_least=1)


def sizes(run: Run, sheet: Sheet) -> None:
    """The burst with bodies of 20 B, 4 KB and 64 KB.

    100,000, 20,000 and 2,000 messages. The largest go 50 to a batch, and the others 500.
    """
    for label, size, count, batch in (
        ("20 B", 20, BURST, 500),
        ("4 KB", 2**12, 20_000, 500),
        ("64 KB", 2**16, 2000, 50),
    ):
        race(run, sheet, Load(run.scaled(count), size, batch), Mailbox(), run.redis, suffix=f", {label}")
        sheet.ratio(f"mailbox, {label}", f"Redis, {label}", RATE, at_least=1)


def spread(run: Run, sheet: Sheet) -> None:
    """The burst spread over 1,000 mailboxes.

    Each message goes to the next mailbox. Each mailbox has a connection of its own, as separate agents would,
    and one process visits them in turn. Redis can also read every stream in one call, which suits a single
    consumer and has no counterpart here; that is shown too.
    """
    load = Load(run.scaled(BURST), mailboxes=min(1000, run.scaled(BURST) // 10 + 1))
    at_once = run.redis and replace(run.redis, name="Redis, one read for all", reads_all_at_once=True)
    race(run, sheet, load, Mailbox(), run.redis, at_once)
    sheet.ratio("mailbox", "Redis", RATE, at_least=1)
    sheet.ratio("mailbox", "Redis, one read for all", RATE)


def asynchronous(run: Run, sheet: Sheet) -> None:
    """The burst through `AsyncClient`, under asyncio.

    The target is set against the blocking Redis client; `redis.asyncio` is shown too.
    """
    theirs = run.redis and replace(run.redis, name="redis.asyncio", is_async=True)
    race(run, sheet, Load(run.scaled(BURST)), Mailbox("AsyncClient", is_async=True), run.redis, theirs)
    sheet.ratio("AsyncClient", "Redis", RATE, at_least=1)
    sheet.ratio("AsyncClient", "redis.asyncio", RATE)


def receipts(run: Run, sheet: Sheet) -> None:
    """The burst with a receipt asked for every message.

    The sender reads and acknowledges its receipts between batches, and the time runs until it has the last.
    Redis does the plain burst.
    """
    race(run, sheet, Load(run.scaled(BURST)), Mailbox("mailbox, with receipts", receipts=True), run.redis)
    sheet.ratio("mailbox, with receipts", "Redis", RATE, at_least=2)


def replies(run: Run, sheet: Sheet) -> None:
    """A burst of replies across 1,000 threads, beside the plain burst.

    The reader starts the threads beforehand. Each of 100,000 replies then answers the next root in turn.
    """
    threads = min(1000, run.scaled(BURST) // 10 + 1)
    race(run, sheet, Load(run.scaled(BURST)), Mailbox("replies", threads=threads), Mailbox("plain mail"))
    sheet.ratio("replies", "plain mail", RATE, at_least=0.5)
