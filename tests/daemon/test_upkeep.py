"""Backing up, restoring and pruning."""

import random
import threading
from pathlib import Path

import pytest

from mailbox.client import BadInput, Draft, Refused, Unknown
from tests.daemon.desks import assert_no_more_mail, await_state, bodies, states, take, take_one
from tests.machines import eventually


@pytest.fixture
def restored(make_machine):
    def restore(lost, backup):
        lost.kill()
        machine = make_machine(lost.name, lost.owner)
        assert machine.run("restore", str(backup)).returncode == 0
        return machine.start()

    return restore


def test_a_backup_taken_during_a_burst_restores_whole_and_the_rest_is_resent(pair, restored, meanwhile, tmp_path):
    a, b = pair
    alice, bob, backed_up = a.client("alice"), b.client("bob"), threading.Event()
    sent = [alice.send("bob@b", "with a file", files=[("notes", b"kept")])]

    def burst():
        rounds_after = 5
        while rounds_after := rounds_after - backed_up.is_set():
            sent.extend(alice.send_many(Draft("bob@b", "x") for _ in range(100)))

    sending = meanwhile(burst)
    eventually(lambda: len(sent) > 500)
    b.call("backup", path=str(tmp_path / "backup"))
    backed_up.set()
    sending.result()
    await_state(alice, sent[-1], "filed")
    forgotten = bob.send("alice", "sent since the backup")
    b = restored(b, tmp_path / "backup")
    bob = b.client("bob", create=False)
    mails = take(bob, len(sent))
    assert [mail.id for mail in mails] == [each.id for each in sent]
    assert Path(mails[0].files[0].path).read_bytes() == b"kept"
    assert_no_more_mail(alice, bob)
    assert b.call("check")["faults"] == []
    new = bob.send("alice", "new mail")
    assert [mail.id for mail in take(alice, 2)] == [forgotten.id, new.id]
    await_state(alice, sent[-1], "read")


def test_a_restored_sender_files_nothing_twice_and_learns_what_it_missed(pair, restored, tmp_path):
    a, b = pair
    alice, bob = a.client("alice"), b.client("bob")
    crossed = alice.send("bob@b", "crossed")
    b.kill()
    queued = alice.send_many([Draft("bob@b", "queued")])[0]
    a.call("backup", path=str(tmp_path / "backup"))
    b.start()
    take(bob, 2)
    await_state(alice, queued, "read")
    a.call("open", names=["newer"])
    lost = bob.send("newer@a", "for a mailbox that the backup lacks")
    b.call("prune", older_than=0)
    alice = restored(a, tmp_path / "backup").client("alice")
    await_state(alice, crossed, "read")
    await_state(alice, queued, "read")
    assert take_one(bob).reply_to == lost.id
    assert_no_more_mail(alice, bob)


def test_a_backup_is_private_and_overwrites_nothing(solo, tmp_path):
    path = tmp_path / "backup"
    assert solo.call("backup", path=str(path))["bytes"] == path.stat().st_size
    assert not path.stat().st_mode & 0o077
    with pytest.raises(BadInput, match="exists"):
        solo.call("backup", path=str(path))
    assert solo.machine.run("restore", str(path)).returncode == 1


def test_prune_spares_all_that_waits_and_gives_the_space_back(a, b):
    alice, bob, remote, ben = a.open("alice"), a.open("bob"), b.open("remote"), b.client()
    data = random.Random(0).randbytes(2**21)
    read = alice.send(bob.address, "forgettable", files=[("large", data)], marker="m")
    path = Path(take_one(bob).files[0].path)
    alice.send(bob.address, "unread", files=[("small", b"kept")])
    alice.send(remote.address, "unread there")
    ben.call("policy", rule="hold")
    held = alice.send(remote.address, "held")
    ben.call("policy", rule="default")
    assert a.call("prune", older_than=3600)["pruned"] == 0
    assert a.call("prune", older_than=0)["bytes_freed"] >= len(data) and not path.exists()
    b.call("prune", older_than=0)
    assert bodies(alice.log()) == ["unread", "unread there", "held"] and alice.search("forgettable") == []
    for request in (lambda: bob.show(read), lambda: bob.show(marker="m"), lambda: bob.reply(read, "x")):
        with pytest.raises(Unknown):
            request()
    assert Path(take_one(bob).files[0].path).read_bytes() == b"kept"
    ben.call("approve", ids=[held.id])
    assert bodies(take(remote, 2)) == ["unread there", "held"]
    await_state(alice, held, "read")


def test_a_thread_and_a_key_outlive_the_pruning_of_their_first_message(a, far):
    alice, bob, carol = a.open("alice"), far.open("bob"), far.open("carol")
    root = alice.send([bob.address, carol.address], "root", key="k")
    carol.ack(root)
    aside = bob.reply(root, "unread")
    eventually(lambda: states(alice.status(root)) == ["replied", "read"])
    for desk in (a, far):
        desk.call("prune", older_than=0)
    assert alice.send([bob.address, carol.address], "root", key="k").id == root.id
    assert sorted(copy.to for copy in alice.reply(aside, "on we go").recipients) == [bob.address, carol.address]
    assert bodies(carol.thread(root)) == ["unread", "on we go"]


def test_pruning_a_delegated_thread_lets_its_holder_be_forgotten(make_machine):
    machine = make_machine("a", "ann", forget_after=0, forget_grace=0).start()
    main, holder = machine.client("main", session=True), machine.client("holder", session=True)
    machine.call("declare", name="agent", main="main")
    machine.client().send("agent", "root")
    main.delegate(take_one(main), "holder")
    holder.close()
    assert machine.call("prune", older_than=0)["pruned"] == 1
    eventually(lambda: "holder@a" not in [box["address"] for box in main.who(all=True)], timeout=10)


def test_a_key_still_tells_of_a_drop_after_its_message_is_pruned(machine):
    alice, bob = machine.client("alice"), machine.client("bob")
    sent = alice.send(bob.address, "x", key="k")
    machine.call("close", names=["bob"])
    alice.ack(alice.receive(wait=30))
    assert machine.call("prune", older_than=0)["pruned"] == 2
    with pytest.raises(Refused, match="dropped") as caught:
        alice.send(bob.address, "x", key="k", until="read")
    assert caught.value.sent.id == sent.id
    with pytest.raises(Refused, match="dropped"):
        alice.ask(bob.address, "x", key="k")
