"""How long one message takes."""

from bench import traffic
from bench.contenders.ours import Mailbox
from bench.run import Run
from bench.sheet import P50, P99, Sheet
from bench.traffic import Load


def paced_load(run: Run) -> Load:
    return Load(run.scaled(1000, 5), batch=1, pause=0.002)


def latency(run: Run, sheet: Sheet) -> None:
    """One message, from the start of its send to a waiting reader in another process.

    1,000 messages, with 2 ms between one's confirmation and the next, in which the reader acknowledges it and
    waits again.
    """
    load = paced_load(run)
    for contender in run.alternate(Mailbox(), Mailbox("mailbox, linked", linked=True), run.redis, run.nats):
        with run.serve(contender, load.names) as site:
            sheet.add(contender.name, traffic.delays(traffic.exchange(site, load)))
    sheet.ratio("mailbox", "Redis", P50, at_most=1.3)
    sheet.ratio("mailbox", "Redis", P99, at_most=2)
