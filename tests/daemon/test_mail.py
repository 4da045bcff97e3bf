"""Sending and reading."""

import subprocess
import sys

import pytest

from mailbox.client import BadInput, Draft, Refused, TimedOut, Unknown
from tests.daemon.desks import (
    assert_no_more_mail,
    await_state,
    bodies,
    listing,
    name_of,
    states,
    take,
    take_one,
    unique,
)
from tests.machines import eventually

AWKWARD = [
    "`touch ran` $(touch ran) 'single' \"double\" \\ %s %d",
    "--help",
    "\x1b[31mred\x1b[0m\x07",
    "one\r\ntwo\rthree\n",
    "a\u2028b\x85c",
    "\ufeffbefore\0after",
    "José 日本語 🙂",
    "007",
    "",
]


def test_mail_arrives_with_all_that_was_said_of_it(a, far):
    alice, bob, carol = a.open("alice"), far.open("bob"), far.open("carol")
    sent = alice.send(bob.address, "Review?", cc=carol.address, subject="retry loop", type="request")
    assert [(copy.to, copy.state) for copy in sent.recipients] == [(bob.address, "filed"), (carol.address, "filed")]
    mail = take_one(bob)
    assert (mail.id, mail.thread, mail.reply_to, mail.kind) == (sent.id, sent.id, None, "mail")
    assert (mail.sender, mail.person, mail.to, mail.cc) == (alice.address, "ann", [bob.address], [carol.address])
    assert (mail.subject, mail.type, mail.body) == ("retry loop", "request", "Review?")
    assert take_one(carol) == mail


def test_a_misspelt_name_gets_a_suggestion_and_sends_nothing_to_anyone(a, far):
    alice, reviewer = a.open("alice"), far.open("reviewer")
    misspelt = name_of(reviewer).replace("reviewer", "reviwer")
    with pytest.raises(Unknown, match=r"did you mean .*reviewer"):
        alice.send([reviewer.address, misspelt], "lost")
    assert listing(far, f"{misspelt}@{far.name}") is None
    alice.send(name_of(reviewer).title(), "found")
    assert bodies(reviewer.inbox()) == ["found"]


def test_a_name_that_another_machine_has_not_listed_is_refused_there_with_a_suggestion(a, b):
    alice, reviewer = a.open("alice"), b.open("reviewer")
    with pytest.raises(Refused, match=r"did you mean .*reviewer"):
        alice.send(reviewer.address.replace("reviewer", "reviwer"), "lost")


def test_acting_as_a_name_that_does_not_exist_is_an_error(solo):
    with pytest.raises(Unknown, match="nobody"):
        solo.client("nobody", create=False)


def test_a_recipient_named_twice_gets_one_copy(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    assert states(alice.send([bob.address, name_of(bob).upper()], "once", cc=bob.address)) == ["filed"]
    assert bodies(bob.inbox()) == ["once"]


def test_a_reader_that_is_killed_gets_its_mail_again_in_order(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    sent = [alice.send(bob.address, body) for body in "abc"]
    script = (
        "import os, sys; from mailbox.client import Client; "
        "client = Client(sys.argv[1]); print(len(client.receive(2)), flush=True); os.kill(os.getpid(), 9)"
    )
    reader = subprocess.run(
        [sys.executable, "-c", script, name_of(bob)], env=far.machine.environment, capture_output=True
    )
    assert reader.stdout == b"2\n"
    assert [states(alice.status(each)) for each in sent] == [["filed"]] * 3
    assert bodies(take(bob, 3)) == ["a", "b", "c"]


def test_a_lease_hides_mail_from_other_readers_until_it_is_released(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    other = solo.client(name_of(bob))
    alice.send_many(Draft(bob.address, body) for body in "abc")
    first = bob.receive(1)
    assert (bodies(first), first.more) == (["a"], 2)
    assert bodies(other.receive(1)) == ["b"]
    bob.release(first)
    assert bodies(other.receive()) == ["a", "c"]


def test_a_timed_lease_outlives_its_connection_and_then_ends(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    alice.send_many(Draft(bob.address, body) for body in ("long", "short"))
    bob.receive(1, lease=600)
    bob.receive(1, lease=0.05)
    bob.close()
    assert bodies(solo.client(name_of(bob)).receive(wait=30)) == ["short"]


def test_competing_readers_get_each_message_once(solo, meanwhile):
    alice, pool = solo.open("alice"), solo.open("pool")
    readers = [meanwhile(take, solo.client(name_of(pool)), 100) for _ in range(5)]
    for start in range(0, 500, 20):
        alice.send_many(Draft(pool.address, str(number)) for number in range(start, start + 20))
    assert sorted(int(mail.body) for reader in readers for mail in reader.result()) == list(range(500))


def test_looking_consumes_nothing(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    sent = alice.send(bob.address, "look")
    for seen in (bob.inbox(), bob.inbox(all=True), bob.log(), bob.search("look"), bob.thread(sent), [bob.show(sent)]):
        assert bodies(seen) == ["look"]
    assert states(alice.status(sent)) == ["filed"]
    assert bodies(take(bob, 1)) == bodies(bob.inbox(all=True)) == ["look"]
    assert bob.inbox() == []


def test_only_its_recipient_can_acknowledge_mail(solo):
    alice, bob, eve = solo.open("alice"), solo.open("bob"), solo.open("eve")
    sent = alice.send(bob.address, "mine")
    for other in (eve, alice):
        with pytest.raises(Unknown):
            other.ack(sent)
    assert bodies(bob.inbox()) == ["mine"]
    bob.ack([sent, sent])
    bob.ack(sent)
    assert states(alice.status(sent)) == ["read"]


def test_a_key_gives_the_first_result_again_and_refuses_other_content(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    first = alice.send(bob.address, "once", key="k")
    assert alice.send(bob.address, "once", key="k") == first
    assert {sent.id for sent in alice.send_many([Draft(bob.address, "once", key="k")] * 2)} == {first.id}
    with pytest.raises(BadInput, match=first.id):
        alice.send(bob.address, "twice", key="k")
    a.open("carol").send(bob.address, "another sender's", key="k")
    assert bodies(bob.inbox()) == ["once", "another sender's"]


def test_the_same_text_sent_twice_is_two_messages(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    ids = [alice.send(bob.address, "ping").id for _ in range(2)]
    assert [mail.id for mail in bob.inbox()] == ids == sorted(set(ids))


def test_awkward_text_comes_back_exactly(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    alice.send_many(Draft(bob.address, text, subject=text, type=text) for text in AWKWARD)
    assert [(m.body, m.subject, m.type) for m in take(bob, len(AWKWARD))] == [(text,) * 3 for text in AWKWARD]


def test_a_message_at_every_limit_arrives_whole(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    body, subject, label = "é" * 2**19, "🙂" * 1000, "🙂" * 255 + far.name
    alice.send(bob.address, body, subject=subject, type=label, key=label, marker=label)
    mail = take_one(bob)
    assert (mail.body == body, mail.subject, mail.type, mail.marker) == (True, subject, label, label)


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ("é" * 2**19 + "x", {}, "max_body"),
        ("\udcff", {}, "UTF-8"),
        (b"bytes", {}, "text"),
        ("x", {"subject": "s" * 1001}, "subject"),
        ("x", {"type": "t" * 257}, "type"),
        ("x", {"key": "k" * 257}, "key"),
        ("x", {"cc": [f"n{number}@b" for number in range(1000)]}, "1,000"),
        ("x", {"cc": "no spaces"}, "not a valid name"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_bad_input_is_refused_by_name_and_nothing_is_stored(a, body, options, cause):
    alice = a.open("alice")
    with pytest.raises(BadInput, match=cause):
        alice.send(alice.address, body, **options)
    assert alice.log() == []


def test_a_bad_draft_fails_alone(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    with pytest.raises(Unknown) as failure:
        alice.send_many([Draft(bob.address, "one"), Draft(unique("nobody"), "two"), Draft(bob.address, "three")])
    one, two, three = failure.value.results
    assert two is failure.value
    assert [mail.id for mail in take(bob, 2)] == [one.id, three.id]


def test_a_reply_to_a_direct_message_goes_to_its_sender_and_acknowledges_it(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    sent = alice.send(bob.address, "question")
    reply = bob.reply(bob.inbox()[0], "answer")
    assert [copy.to for copy in reply.recipients] == [alice.address]
    assert bob.inbox() == []
    answer = take_one(alice)
    assert (answer.reply_to, answer.thread) == (sent.id, sent.id)
    await_state(alice, sent, "replied")


@pytest.mark.parametrize(
    "mangle", [lambda id: id[:13].upper() + id[13:], lambda id: id[:-1], lambda id: "", lambda id: f"{id}\0"]
)
def test_a_mangled_id_is_unknown_and_does_not_stop_the_link(a, b, mangle):
    alice, bob = a.open("alice"), b.open("bob")
    sent = eventually(lambda: (s := alice.send(alice.address, "x")).id[:13].upper() != s.id[:13] and s)
    for request in (alice.show, alice.status, alice.thread, alice.ack, lambda id: alice.reply(id, "x", cc=bob.address)):
        with pytest.raises(Unknown):
            request(mangle(sent.id))
    assert_no_more_mail(alice, bob)


def test_status_follows_each_copy(a, far):
    alice, readers = a.open("alice"), [far.open("reader") for _ in range(3)]
    sent = alice.send([reader.address for reader in readers], "to three")
    readers[1].ack(sent)
    readers[2].reply(sent, "done", only=True)
    eventually(lambda: states(alice.status(sent)) == ["filed", "read", "replied"])


def test_until_read_returns_once_it_is_read(a, far, meanwhile):
    alice, bob = a.open("alice"), far.open("bob")
    meanwhile(take_one, bob)
    assert states(alice.send(bob.address, "x", until="read", timeout=30)) == ["read"]


def test_two_sends_with_one_key_both_see_it_read(a, far, meanwhile):
    alice, bob = a.open("alice"), far.open("bob")
    sends = [meanwhile(alice.send, bob.address, "x", key="k", until="read", timeout=10) for _ in range(4)]
    eventually(bob.inbox)
    for _ in range(10):
        bob.send(alice.address, "time for the waits to begin")
    take_one(bob)
    assert [states(send.result()) for send in sends] == [["read"]] * 4


def test_until_read_gives_the_state_when_its_wait_ends(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    with pytest.raises(TimedOut, match="not yet read") as failure:
        alice.send(bob.address, "x", until="read", timeout=0.05)
    assert take_one(bob).id == failure.value.sent.id


def test_receipts_come_only_when_asked_for_one_per_reader_per_batch(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    plain = alice.send(bob.address, "plain")
    asked = [alice.send(bob.address, body, receipt=True) for body in "abc"]
    take(bob, 4)
    receipt = take_one(alice)
    assert (receipt.kind, receipt.sender) == ("receipt", bob.address)
    assert [sent.id in receipt.body for sent in (plain, *asked)] == [False, True, True, True]
    assert states(alice.status(asked[0])) == ["read"]
    with pytest.raises(BadInput, match="receipt"):
        alice.reply(receipt, "thanks")
    bob.reply(asked[0], "a later reply makes no second receipt")
    assert take_one(alice).kind == "mail"
    assert_no_more_mail(bob, alice)


def test_max_bytes_ends_a_page_and_a_large_message_blocks_none(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    alice.send_many(Draft(bob.address, body) for body in ("éé", "bbbb", "c" * 100, "d"))
    pages = [bob.receive(max_bytes=8) for _ in range(3)]
    assert [(bodies(page), page.more) for page in pages] == [(["éé", "bbbb"], 2), (["c" * 100], 1), (["d"], 0)]


def test_a_log_is_paged_and_followed_without_gaps(solo, meanwhile):
    alice, bob = solo.open("alice"), solo.open("bob")
    cursor = bob.log().cursor
    alice.send_many(Draft(bob.address, str(number)) for number in range(5))
    assert (bodies(newest := bob.log(limit=2)), bool(newest.more)) == (["3", "4"], True)
    first = bob.log(after=cursor, limit=3)
    second = bob.log(after=first.cursor, limit=3)
    follower = meanwhile(bob.log, after=second.cursor, wait=30)
    alice.send(alice.address, "not for bob")
    alice.send(bob.address, "5")
    assert bodies(first + second + follower.result()) == list("012345")


def test_a_repeated_ask_gives_the_first_answer_again(a, far, meanwhile):
    alice, bob = a.open("alice"), far.open("bob")
    asking = meanwhile(alice.ask, bob.address, "question", key="k")
    question = take_one(bob)
    for body in "first", "second":
        bob.reply(question, body)
    assert asking.result().body == alice.ask(bob.address, "question", key="k", timeout=30).body == "first"


def test_an_empty_key_or_marker_is_refused_and_a_malformed_draft_fails_alone(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    faults = [{}, {"key": ""}, {"marker": ""}, {"key": 4}, {"subject": "\ud800"}, {}]
    with pytest.raises(BadInput) as caught:
        alice.send_many([Draft(bob.address, str(number), **options) for number, options in enumerate(faults)])
    assert [isinstance(result, BadInput) for result in caught.value.results] == list(map(bool, faults))
    assert bodies(bob.inbox()) == ["0", "5"]
