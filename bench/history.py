"""A store with a long past, made through the public client like any other."""

from dataclasses import dataclass
from pathlib import Path

from bench import bodies
from bench.contenders.ours import catch_up, daemon
from mailbox.client import Client, Draft

#: Two mailboxes that have written to each other all along, so that their own history is long too.
VETERANS = ("alice", "bob")
_PER_ROUND = 5000


@dataclass(frozen=True)
class History:
    folder: Path
    messages: int
    mailboxes: int
    thread: str  # the oldest
    marker: str  # its root's


def build(folder: Path, messages: int, mailboxes: int) -> History:
    """All of it is from alice, read and indexed. A fifth went to bob, and a quarter of that is replies."""
    with daemon(folder) as machine:
        names = [f"box{n}" for n in range(mailboxes)]
        for start in range(0, mailboxes, 1000):
            machine.call("open", names=names[start : start + 1000])
        alice, bob = map(machine.client, VETERANS)
        first = None
        rounds = max(1, messages // _PER_ROUND)
        for turn in range(rounds):
            numbers = range(turn * messages // rounds, (turn + 1) * messages // rounds)
            ours, theirs = numbers[: len(numbers) // 5], numbers[len(numbers) // 5 :]
            root = _converse(alice, bob, ours)
            first = first or root
            _scatter(alice, names[turn::rounds] or names[:1], theirs)
        catch_up(machine.home)
    assert first is not None
    return History(folder, messages, mailboxes, first, "marker-0")


def _converse(alice: Client, bob: Client, numbers: range) -> str:
    """Returns the first root."""
    replies, plain = numbers[: len(numbers) // 4], numbers[len(numbers) // 4 :]
    count = len(replies) // 10 + 1
    marks = [f"marker-{numbers[0] + n}" if n < count else None for n in range(len(plain))]
    roots = alice.send_many([Draft("bob", bodies.body(n), marker=mark) for n, mark in zip(plain, marks, strict=True)])
    sent = alice.send_many([Draft(None, bodies.body(n), reply_to=roots[n % count].id) for n in replies])
    bob.ack(roots + sent)
    return roots[0].id


def _scatter(alice: Client, names: list[str], numbers: range) -> None:
    sent = alice.send_many([Draft(names[n % len(names)], bodies.body(number)) for n, number in enumerate(numbers)])
    for n, name in enumerate(names):
        with Client(name, home=alice.home.path, autostart=False) as reader:
            reader.ack(sent[n :: len(names)])
