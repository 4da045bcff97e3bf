"""Full mailboxes and spent allowances: refused here, deferred from a peer, and never lost."""

import pytest

from mailbox.client import Draft, Refused
from tests.daemon.desks import assert_no_more_mail, await_state, bodies, roster, states, take, take_one
from tests.machines import eventually

SETTINGS = {"max_unread": 10}


def numbered(to, count, padding=0):
    return [Draft(to, str(number).ljust(padding)) for number in range(count)]


def test_the_eleventh_message_is_refused_here(a):
    alice, bob, carol = a.open("alice"), a.open("bob"), a.open("carol")
    alice.send_many(numbered(bob.address, 10))
    with pytest.raises(Refused, match="max_unread") as failure:
        alice.send([bob.address, carol.address], "eleventh")
    assert states(failure.value.sent) == ["refused", "filed"]
    assert bodies(take(bob, 10)) == list("0123456789")
    assert_no_more_mail(alice, bob)
    assert_no_more_mail(bob, alice)


def test_a_peers_eleventh_is_deferred_while_other_mail_goes_on(a, b):
    alice, bob, carol = a.open("alice"), b.open("bob"), b.open("carol")
    alice.send_many(numbered(bob.address, 40))
    last = alice.send([bob.address, carol.address], "40")
    assert states(last) == ["queued", "filed"] and "max_unread" in last.recipients[0].reason
    assert "max_unread" in a.call("waiting")["stuck"][-1]["reason"] and roster(a)["b"]["backlog"] == 31
    assert len(bob.inbox()) == 10
    assert [take_one(bob).body for _ in range(41)] == [str(number) for number in range(41)]
    assert bodies(carol.inbox()) == ["40"]
    eventually(lambda: roster(a)["b"]["backlog"] == 0)


def test_deferred_mail_keeps_its_order_when_its_recipient_is_renamed(a, b):
    alice, bob = a.open("alice"), b.open("bob")
    alice.send_many(numbered(bob.address, 12))
    eventually(lambda: len(bob.inbox()) == 10)
    b.call("rename", old=bob.address, new="robert")
    a.machine.wait_for_listing("robert@b")
    alice.send("robert", "12")
    assert bodies(take(bob, 13)) == [str(number) for number in range(13)]


def test_deferred_mail_comes_back_when_its_recipient_closes(a, b):
    alice, bob = a.open("alice"), b.open("bob")
    sent = alice.send_many(numbered(bob.address, 15))
    await_state(alice, sent[9], "filed")
    b.close_mailbox(bob)
    assert sorted(notice.reply_to for notice in take(alice, 15)) == [each.id for each in sent]


def test_receipts_and_notices_reach_a_full_mailbox(a, far):
    alice, reader, gone = a.open("alice"), far.open("reader"), far.open("gone")
    alice.send_many(numbered(alice.address, 10))
    alice.send([reader.address, gone.address], "x", receipt=True)
    take_one(reader)
    far.close_mailbox(gone)
    eventually(lambda: [mail.kind for mail in alice.inbox()[10:]] == ["receipt", "notice"])


def test_a_peer_past_its_allowance_is_deferred_until_its_mail_is_pruned(make_machine):
    a = make_machine("a", "ann").start()
    b = make_machine("b", "ben", max_peer_bytes=10_000, max_body=5000, heartbeat=0.5).start()
    bob = b.client("bob")
    b.join(a)
    alice = a.client("alice")
    with pytest.raises(Refused, match="max_body"):
        alice.send("bob", "x" * 5001)
    sent = alice.send_many(numbered("bob", 30, padding=1000))
    eventually(lambda: "max_peer_bytes" in (alice.status(sent[-1]).recipients[0].reason or ""))
    assert len(bob.inbox()) < 12 and "mailbox prune" in take_one(b.client()).body
    assert_no_more_mail(bob, alice)
    got = []
    while len(got) < 30:
        got.append(int(take_one(bob).body))
        b.call("prune", older_than=0)
    assert got == list(range(30))
    for number in range(30):  # pruning must give back all that a message took, or the allowance wears away
        alice.send("bob", "x", marker=str(number))
        take_one(bob)
        b.call("prune", older_than=0)
    assert roster(b)["a"]["stored_bytes"] < 1000
