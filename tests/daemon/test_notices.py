"""Mail that will never be read comes back, to the incarnation that sent it and to no other."""

import re
import time

import pytest

from mailbox.client import BadInput, Closed, Draft, Refused
from tests.daemon.desks import (
    assert_no_more_mail,
    await_state,
    bodies,
    edit_store,
    name_of,
    states,
    take,
    take_one,
    unique,
)
from tests.machines import eventually


def test_a_notice_names_the_recipient_the_time_the_reason_and_the_first_line(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    sent = alice.send(bob.address, "first\nsecond")
    when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(alice.show(sent).timestamp))
    far.close_mailbox(bob)
    notice = take_one(alice)
    assert (notice.kind, notice.reply_to) == ("notice", sent.id)
    assert re.fullmatch(rf"Not delivered: .*{bob.address}.*{when}:\d\d UTC.*closed.*\n> first", notice.body)
    (copy,) = alice.status(sent).recipients
    assert copy.state == "dropped" and "closed" in copy.reason
    with pytest.raises(BadInput, match="notice"):
        alice.reply(notice, "what?")


@pytest.mark.parametrize(
    ("body", "quoted"),
    [
        ("\n \r\n\t\n  third line\nfourth", ["> third line"]),
        ("\n" * 500 + "\u3000\n" * 500 + "far down", ["> far down"]),
        (" \n\n", []),
        ("x" * 500, ["> " + "x" * 100]),
        ("\x1b[2Jwiped", ["> [2Jwiped"]),
    ],
    ids=["blank lines", "many blank lines", "nothing else", "long", "control codes"],
)
def test_a_notice_quotes_the_first_line_that_is_not_blank(solo, body, quoted):
    alice, bob = solo.open("alice"), solo.open("bob")
    alice.send(bob.address, body)
    solo.close_mailbox(bob)
    assert take_one(alice).body.splitlines()[1:] == quoted


def test_fifty_drops_give_fifty_notices_and_none_about_a_notice(a, far):
    alice, bob, witness = a.open("alice"), far.open("bob"), a.open("witness")
    sent = alice.send_many(Draft(bob.address, str(number)) for number in range(50))
    await_state(alice, sent[-1], "filed")
    far.close_mailbox(bob)
    eventually(lambda: len(alice.inbox()) == 50)
    assert [notice.reply_to for notice in alice.inbox()] == [each.id for each in sent]
    assert {states(alice.status(each))[0] for each in sent} == {"dropped"}
    last = witness.send(alice.address, "dropped with the notices")
    owner = a.client()
    cursor = owner.log().cursor
    a.close_mailbox(alice)
    take_one(witness)
    assert [mail.reply_to for mail in owner.log(after=cursor)] == [last.id]


def test_mail_that_was_read_gets_no_notice_when_its_mailbox_closes(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    read, leased = alice.send(bob.address, "read"), alice.send(bob.address, "only fetched")
    bob.ack(bob.receive()[0])
    far.close_mailbox(bob)
    assert take_one(alice).reply_to == leased.id
    assert (states(alice.status(read)), alice.inbox()) == (["read"], [])


def test_a_renamed_sender_gets_its_notice_and_its_answer(a, far):
    alice, bob, carol = a.open("alice"), far.open("bob"), far.open("carol")
    sent = alice.send([bob.address, carol.address], "x")
    a.call("rename", old=alice.address, new=unique("alicia"))
    newcomer = a.client(name_of(alice))
    far.close_mailbox(bob)
    carol.reply(sent, "answer", only=True)
    assert sorted(mail.kind for mail in take(alice, 2)) == ["mail", "notice"]
    assert newcomer.inbox() == []


def test_a_later_holder_of_a_name_gets_no_notice_receipt_or_answer(a, far):
    api, dropper, answerer = a.session("api"), far.open("dropper"), far.open("answerer")
    sent = api.send([dropper.address, answerer.address], "x", receipt=True)
    a.close_mailbox(api)
    newcomer = a.client(name_of(api), session=True)
    assert newcomer.address == api.address
    far.close_mailbox(dropper)
    with pytest.raises(Refused, match="closed"):
        answerer.reply(sent, "answer")
    eventually(lambda: states(a.client().status(sent)) == ["dropped", "replied"])
    assert newcomer.log() == []
    assert_no_more_mail(answerer, newcomer)


def test_a_refusal_that_the_send_reports_leaves_no_notice(a, b):
    alice, bob = a.open("alice"), b.open("bob")
    with pytest.raises(Refused) as failure:
        alice.send([bob.address, "nobody@b"], "x")
    assert states(failure.value.sent) == ["filed", "refused"]
    assert_no_more_mail(bob, alice)


def test_a_refusal_around_the_end_of_the_wait_is_learned_exactly_once(a, b):
    alice, bob = a.open("alice"), b.open("bob")
    unreported = []
    for step in range(60):
        try:
            unreported.append(alice.send("nobody@b", "x", timeout=step / 10_000).id)
        except Refused as error:
            assert "nobody" in error.sent.recipients[0].reason
    notices = take(alice, len(unreported))
    assert sorted(notice.reply_to for notice in notices) == unreported
    assert all('no mailbox "nobody"' in notice.body for notice in notices)
    assert_no_more_mail(bob, alice)


def test_a_refusal_in_a_batch_comes_as_a_notice(a, b):
    alice = a.open("alice")
    (sent,) = alice.send_many([Draft("nobody@b", "x")])
    assert take_one(alice).reply_to == sent.id
    assert states(alice.status(sent)) == ["refused"]


WAITS = {
    "receive": lambda client, other, root: client.receive(wait=20),
    "ask": lambda client, other, root: client.ask(other.address, "?", timeout=20),
    "until": lambda client, other, root: client.send(other.address, "!", until="read", timeout=20),
    "log": lambda client, other, root: client.log(after=2**61, wait=20),
    "thread": lambda client, other, root: client.thread(root, after=2**61, wait=20),
}


@pytest.mark.parametrize("wait", WAITS)
def test_closing_a_mailbox_ends_its_waits_and_nothing_reaches_the_next_one(a, far, meanwhile, wait):
    old, other = a.open("old"), far.open("other")
    waiting = meanwhile(WAITS[wait], old, other, old.send(other.address, "root"))
    for _ in range(10):
        other.send(other.address, "time for the wait to begin")
    a.close_mailbox(old)
    new = a.client(name_of(old))
    other.send(new.address, "for the new one")
    assert isinstance(waiting.exception(10), Closed)
    for request in (old.receive, old.inbox, lambda: old.send(other.address, "x")):
        with pytest.raises(Closed):
            request()
    assert bodies(new.log()) == ["for the new one"]


def test_a_wait_for_a_read_ends_when_the_recipient_closes(a, far, meanwhile):
    alice, bob = a.open("alice"), far.open("bob")
    sending = meanwhile(alice.send, bob.address, "x", until="read", timeout=30)
    eventually(bob.inbox)
    far.close_mailbox(bob)
    assert isinstance(sending.exception(), Refused)
    assert states(sending.exception().sent) == ["dropped"]
    assert_no_more_mail(far.open("carol"), alice)


def test_the_owner_can_still_look_at_an_ended_mailboxs_mail(solo):
    alice, bob, word = solo.open("alice"), solo.open("bob"), unique("word")
    sent = alice.send(bob.address, word)
    take_one(bob)
    solo.call("close", names=[alice.address, bob.address])
    owner = solo.client()
    for seen in ([owner.show(sent)], owner.thread(sent), owner.search(word), owner.log(party=bob.address)):
        assert bodies(seen) == [word]


def test_the_owners_mailbox_stays_and_a_taken_name_is_not_given_away(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    with pytest.raises(Refused, match="owner"):
        solo.call("close", names=[alice.address, "ann"])
    with pytest.raises(Refused, match="taken"):
        solo.call("rename", old=alice.address, new=name_of(bob))
    with pytest.raises(BadInput, match="reserved"):
        solo.call("open", names=["Mailbox"])
    assert_no_more_mail(bob, alice)


def test_a_drop_whose_notice_cannot_be_written_rolls_back(machine):
    alice, _ = machine.client("alice"), machine.client("bob")
    sent = alice.send("bob", "keep me")
    edit_store(
        machine,
        "CREATE TRIGGER planted BEFORE INSERT ON messages WHEN new.body LIKE 'Not delivered%' "
        "BEGIN SELECT raise(ABORT, 'planted fault'); END",
    )
    machine.call("close", names=["bob"])
    eventually(lambda: "planted fault" in machine.log())
    assert (states(alice.status(sent)), alice.inbox()) == (["filed"], [])
    machine.kill()
    edit_store(machine, "DROP TRIGGER planted")
    machine.start()
    assert take_one(alice).reply_to == sent.id
    assert (states(alice.status(sent)), alice.inbox()) == (["dropped"], [])
