"""Many recipients, and many machines."""

import random
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import bodies, crew, traffic
from bench.contenders.ours import Homes, Mailbox, catch_up, daemon, pid_of
from bench.meters import milliseconds, percent_of_a_core, require
from bench.run import Run
from bench.sheet import IDLE, TIME, Sheet
from bench.traffic import Load
from mailbox.client import Client
from tests.machines import eventually


def broadcast(run: Run, sheet: Sheet) -> None:
    """One message to a group of 1,000 mailboxes, until it is filed for them all.

    The first, which finds nothing cached, is shown apart. Every member's inbox is checked afterwards.
    """
    names = [f"member{n}" for n in range(min(1000, run.scaled(1000, 2)))]
    texts = [bodies.body(0), bodies.body(1)]
    for _ in run.alternate("a round"):
        with run.scratch() as folder, daemon(folder) as machine:
            machine.call("open", names=names, groups=["everyone"])
            sender = machine.client("sender")
            for row, text in zip(("the first", "the next"), texts, strict=True):
                sheet.add(row, {TIME: milliseconds(partial(sender.send, "group:everyone", text))})
            for name in names:
                with Client(name, home=machine.home, autostart=False) as member:
                    require([mail.body for mail in member.receive()] == texts, f"{name} missed the broadcast")
    sheet.limit("the first", TIME, 50)
    sheet.limit("the next", TIME, 50)


def attachment(run: Run, sheet: Sheet) -> None:
    """A 16 MiB file of random bytes across a link, from the send until the reader has the file's path."""
    with run.scratch() as folder, Mailbox(linked=True).serve(folder, ["reader"]) as site:
        sender = Client("sender", home=site.near, create=True, autostart=False)
        with sender, Client("reader", home=site.far, autostart=False) as reader:
            for turn, size in enumerate(run.alternate(min(2**24, run.scaled(2**24)))):
                data, started = random.Random(turn).randbytes(size), time.perf_counter()
                sender.send("reader@b", "the file", files=[("file", data)])
                (mail,) = reader.receive(wait=60)
                sheet.add("across a link", {TIME: (time.perf_counter() - started) * 1000})
                require(Path(mail.files[0].path or "").read_bytes() == data, "the file was altered")
                reader.ack(mail)
    sheet.limit("across a link", TIME, 1000)


def offline(run: Run, sheet: Sheet) -> None:
    """100,000 messages waiting for an offline machine.

    Once they are indexed, the sender's daemon is watched for 5 s a round. Then the other machine comes back,
    and the time runs from its being ready until all the mail is read.
    """
    load = Load(run.scaled(100_000))
    with run.scratch() as folder, daemon(folder / "a") as near, daemon(folder / "b", "b") as far:
        far.join(near)
        far.call("open", names=load.names)
        near.wait_for_listing(f"{load.names[0]}@b")
        far.stop()
        eventually(lambda: not near.sees(far))
        site = Homes(near.home, far.home, Mailbox(linked=True), [])
        crew.work(traffic.senders(site, load), {})
        catch_up(near.home)
        for seconds in run.alternate(5 * run.scale):
            sheet.add("while they wait", {IDLE: percent_of_a_core([pid_of(near)], seconds)[0]})
        far.start()
        started = time.monotonic()
        (span,) = crew.work(traffic.reader(site, load), {}).spans
        sheet.add("on its return", {TIME: (span.ended - started) * 1000})
    sheet.limit("while they wait", IDLE, 0.1)


def team(run: Run, sheet: Sheet) -> None:
    """A team of 20 daemons, each joined through a member chosen at random.

    They must agree on the roster and all be linked. A new mailbox is timed from its opening until `who` has
    shown it on every machine, asking each in turn. Then all are left idle, and watched for 5 s a round.
    """
    chance, size = random.Random(0), run.scaled(20, 3)
    with run.scratch() as folder, ExitStack() as stack:
        machines = [stack.enter_context(daemon(folder / str(n), f"m{n}")) for n in range(size)]
        for n, machine in enumerate(machines[1:], 1):
            machine.join(chance.choice(machines[:n]))
        owners = [machine.client() for machine in machines]
        agreed = [(machine.name, machine.owner, True) for machine in machines]
        eventually(lambda: all(_roster(owner) == sorted(agreed) for owner in owners), 120)
        for turn, _ in enumerate(run.alternate("a round")):
            opener = chance.choice(owners)
            sheet.add("a new mailbox shows everywhere", {TIME: milliseconds(partial(_announce, opener, turn, owners))})
            sheet.add("the busiest daemon", {IDLE: max(percent_of_a_core([*map(pid_of, machines)], 5 * run.scale))})
    sheet.limit("a new mailbox shows everywhere", TIME, 1000)
    sheet.limit("the busiest daemon", IDLE, 0.5)


def _roster(owner: Client) -> list[tuple[str, str, bool]]:
    return sorted((each["machine"], each["person"], each["online"]) for each in owner.call("team")["machines"])


def _announce(opener: Client, turn: int, owners: list[Client]) -> None:
    address = opener.call("open", names=[f"new{turn}"])["mailboxes"][0]["address"]
    for owner in owners:
        eventually(partial(_lists, owner, address))


def _lists(owner: Client, address: str) -> bool:
    return any(box["address"] == address for box in owner.who())
