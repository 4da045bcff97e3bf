"""What the disk allows, and what a slow one does."""

import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import apsw

from bench import bodies, crew, traffic
from bench.contenders.ours import Mailbox
from bench.meters import milliseconds, require
from bench.run import Run
from bench.scenarios.bursts import BURST, crowd_load
from bench.sheet import P50, RATE, Sheet
from bench.traffic import BATCH, Load

_ADDED = 0.005  # by slow_sync.c


def floors(run: Run, sheet: Sheet) -> None:
    """The floors: a bare sync, and SQLite alone.

    The sync follows an append of 256 bytes. SQLite does the burst in one process and one table, with a
    write-ahead log and full syncs: a multi-row INSERT, a SELECT and an UPDATE for each batch.
    """
    for floor in run.alternate("a bare sync", "SQLite alone"):
        with run.scratch() as folder:
            if floor == "a bare sync":
                sheet.add(floor, {P50: _bare_sync(folder, run.scaled(1000, 5))})
            else:
                sheet.add(floor, {RATE: _sqlite_alone(folder, Load(run.scaled(BURST)))})


def _bare_sync(folder: Path, count: int) -> float:
    data = bodies.body(0).encode()
    with open(folder / "log", "wb", buffering=0) as log:

        def append() -> None:
            log.write(data)
            os.fsync(log.fileno())

        return median(milliseconds(append) for _ in range(count))


def _sqlite_alone(folder: Path, load: Load) -> float:
    texts, got = [bodies.body(n) for n in range(load.count)], []
    with closing(apsw.Connection(str(folder / "floor.db"))) as db:
        db.pragma("journal_mode", "WAL")
        db.pragma("synchronous", "FULL")
        db.pragma("fullfsync", True)
        db.execute("CREATE TABLE mail (id INTEGER PRIMARY KEY, read INT DEFAULT 0, body TEXT)")
        started = time.perf_counter()
        for start in range(0, load.count, BATCH):
            batch = texts[start : start + BATCH]
            db.execute("INSERT INTO mail (body) VALUES " + ",".join(["(?)"] * len(batch)), batch)
            got += [text for (text,) in db.execute("SELECT body FROM mail WHERE id > ?", (start,))]
            db.execute("UPDATE mail SET read = 1 WHERE id > ?", (start,))
        seconds = time.perf_counter() - started
    traffic.check(load, [got])
    return load.count / seconds


def slow_disk(run: Run, sheet: Sheet) -> None:
    """Sharing syncs on a slow disk: 32 clients beside one, each sending one message at a time.

    A preloaded library (Linux only; it needs `cc`) adds 5 ms to each sync of the unchanged server. Only the
    sends are timed, since a reader's syncs would slow the lone client and flatter the ratio. The mail is read
    and checked afterwards.
    """
    if sys.platform != "linux":
        sheet.notes.append("Not measured: it needs Linux.")
        return
    library = run.folder / "slow_sync.so"
    source = Path(__file__).parents[1] / "slow_sync.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    slowed = {"LD_PRELOAD": str(library)}
    contenders = [Mailbox(environment=slowed), *([replace(run.redis, environment=slowed)] if run.redis else [])]
    many = crowd_load(run, 100)
    loads = {"1 client": replace(many, senders=1), "32 clients": many}
    for contender, label in run.alternate(*[(contender, label) for contender in contenders for label in loads]):
        load = loads[label]
        with run.serve(contender, load.names) as site:
            shift = crew.work(traffic.senders(site, load), {})
            crew.work(traffic.reader(site, load), {})
        require(shift.seconds >= load.each * _ADDED, f"{contender.name} did not wait for a slow sync with each send")
        sheet.add(f"{contender.name}, {label}", {RATE: load.count / shift.seconds})
    sheet.ratio("mailbox, 32 clients", "mailbox, 1 client", RATE, at_least=10)
    sheet.ratio("mailbox, 32 clients", "Redis, 32 clients", RATE)
