"""A store with 1,000,000 messages of history and 10,000 mailboxes."""

from collections.abc import Callable
from contextlib import closing
from statistics import median

from bench import bodies, traffic
from bench.contenders.ours import Mailbox, catch_up, daemon, pid_of
from bench.history import VETERANS
from bench.meters import megabytes, milliseconds, percent_of_a_core, require
from bench.run import Run
from bench.scenarios.bursts import BURST
from bench.scenarios.delays import paced_load
from bench.sheet import IDLE, MEMORY, P50, P99, RATE, Sheet
from bench.traffic import Load
from tests.machines import Machine

_START = "start-up (ms)"


def history(run: Run, sheet: Sheet) -> None:
    """The burst, latency and start-up on the large store, beside an empty one.

    The large store has 1,000,000 messages, all read and indexed, and 10,000 mailboxes; each round adds its
    own. Start-up runs from starting the process on an existing store until a first request is answered.
    Memory is taken after the burst is indexed. The idle daemon is watched for 5 s a round.
    """
    burst, paced = Load(run.scaled(BURST)), paced_load(run)
    for row, store in run.alternate(("large", run.large.folder), ("empty", None)):
        with run.scratch() as folder:
            store = store or folder
            with Mailbox(store=store).serve(folder, burst.names) as site:
                sheet.add(row, traffic.delays(traffic.exchange(site, paced)))
                catch_up(site.near)
            with closing(Machine(store, "a", "owner-a")) as machine:
                sheet.add(row, {_START: median(_start_up(machine) for _ in range(run.scaled(3)))})
            with Mailbox(store=store).serve(folder, burst.names) as site:
                sheet.add(row, {RATE: burst.count / traffic.exchange(site, burst).seconds})
                catch_up(site.near)
                sheet.add(row, {MEMORY: megabytes(site.servers["server"])})
    with daemon(run.large.folder) as machine:
        catch_up(machine.home)
        for seconds in run.alternate(5 * run.scale):
            sheet.add("large", {IDLE: percent_of_a_core([pid_of(machine)], seconds)[0]})
    sheet.ratio("empty", "large", RATE, at_most=1.25)
    sheet.ratio("large", "empty", P50, at_most=1.25)
    sheet.ratio("large", "empty", P99)
    sheet.ratio("large", "empty", _START, at_most=1.25)
    sheet.limit("large", MEMORY, 120)
    sheet.limit("large", IDLE, 0.1)


def _start_up(machine: Machine) -> float:
    taken = milliseconds(lambda: machine.start().call("team"))
    machine.stop()
    return taken


def lookups(run: Run, sheet: Sheet) -> None:
    """Looking things up in the large store, through `Client`.

    The mailbox that asks took part in all 1,000,000 messages. The thread and the marker are the oldest, and
    listings give up to 100. Each answer must hold something.
    """
    large, words = run.large, bodies.vocabulary()
    with daemon(large.folder) as machine:
        alice, owner = machine.client(VETERANS[0]), machine.client()
        catch_up(machine.home)
        questions: dict[str, Callable[[], object]] = {
            "threads": alice.threads,
            "thread": lambda: alice.thread(large.thread),
            "marker": lambda: alice.show(marker=large.marker),
            "search, the commonest word": lambda: alice.search(words[0]),
            "search, a word in one old message": lambda: alice.search(bodies.body(1).split()[0]),
            "search, three words": lambda: alice.search(" ".join(bodies.body(1).split()[1:4])),
            "search, as the owner": lambda: owner.search(words[100]),
        }
        for row in run.alternate(*questions):
            sheet.add(row, {P50: median(milliseconds(questions[row]) for _ in range(run.scaled(11)))})
            require(questions[row](), f"{row} found nothing")
    for row in questions:
        sheet.limit(row, P50, 20)
