"""Invites and the roster."""

import signal

import pytest
from msgspec.structs import replace

from mailbox.client import Ambiguous, BadInput, Draft, MailboxError, Refused, Unknown
from mailbox.protocol import invites
from tests.daemon.desks import assert_no_more_mail, bodies, edit_store, roster, states, take, take_one
from tests.machines import eventually


def people(machine):
    return {name: each["person"] for name, each in roster(machine).items()}


def test_any_members_invite_joins_the_whole_team_and_a_reply_finds_its_writer(pair, make_machine):
    a, b = pair
    c = make_machine("c", "cat").start()
    c.join(b)
    eventually(lambda: a.sees(c) and c.sees(a))
    assert people(a) == people(b) == people(c) == {"a": "ann", "b": "ben", "c": "cat"}
    on_a, on_b, cat = a.client("reviewer"), b.client("reviewer"), c.client()
    for address in ("reviewer@a", "reviewer@b"):
        c.wait_for_listing(address)
    with pytest.raises(Ambiguous, match="reviewer@a, reviewer@b"):
        cat.send("reviewer", "which?")
    on_b.send("cat", "from b")
    cat.reply(take_one(cat), "back to b")
    assert (on_a.inbox(), bodies(on_b.inbox())) == ([], ["back to b"])
    assert [copy.to for copy in a.client().send("reviewer", "the one here").recipients] == ["reviewer@a"]
    root = cat.send(["ann", "ben"], "three machines")
    a.client().reply(root, "from a")
    assert bodies(take(b.client(), 2)) == ["three machines", "from a"]
    assert take_one(cat).body == "from a"


def test_used_expired_and_altered_invites_are_refused(pair, make_machine):
    a, b = pair
    c = make_machine("c", "cat").start()
    expired = a.call("invite")["code"]
    edit_store(a, "UPDATE invites SET expires_at = expires_at - 86401")
    code = a.call("invite")["code"]
    parts = invites.decode(code)
    elsewhere = invites.decode(b.call("invite")["code"]).addresses
    for wrong, error, cause in (
        (expired, Refused, "expired"),
        (code[:-9], BadInput, "whole invite"),
        (code[:40] + "ab"[code[40] == "a"] + code[41:], BadInput, "whole invite"),
        (invites.encode(replace(parts, secret=bytes(32))), Refused, "does not know"),
        (invites.encode(replace(parts, addresses=elsewhere)), MailboxError, "another machine answered"),
    ):
        with pytest.raises(error, match=cause):
            c.call("join", code=wrong)
    with pytest.raises(Refused, match="already in a team"):
        b.call("join", code=code)
    assert list(roster(c)) == ["c"] and list(roster(a)) == ["a", "b"]
    c.call("join", code=f" {code[:50]}\r\n{code[50:]}\n")
    c.call("leave")
    with pytest.raises(Refused, match="used"):
        c.call("join", code=code)


def test_taken_names_get_a_suffix_and_only_an_own_invite_makes_a_machine_the_inviters(machine, make_machine):
    machine.call("policy", rule="refuse")
    namesake, laptop = make_machine("a", "ann").start(), make_machine("laptop", "annie").start()
    joined = namesake.join(machine)
    assert (joined["machine"], joined["person"], joined["me"], len(joined["notes"])) == ("a-2", "ann-2", False, 2)
    with pytest.raises(Refused, match="does not accept"):
        namesake.client().send("ann@a", "I am ann too")
    joined = laptop.join(machine, me=True)
    assert (joined["person"], joined["me"]) == ("ann", True)
    laptop.client().send("ann@a", "from my laptop")
    mail = take_one(machine.client())
    assert (mail.sender, mail.person) == ("ann@laptop", "ann")


def test_a_machine_removed_while_away_learns_why_and_mail_comes_back_on_both_sides(make_machine):
    a, b = (make_machine(*names, verdict_wait=0).start() for names in (("a", "ann"), ("b", "ben")))
    b.join(a)
    alice, bob = a.client("alice"), b.client("bob")
    b.process.send_signal(signal.SIGSTOP)
    unanswered = alice.send("bob@b", "its verdict is lost")
    b.kill()
    eventually(lambda: not a.sees(b))
    queued = alice.send("bob@b", "never left")
    a.call("remove", machine="b")
    notices = {notice.reply_to: notice.body.partition(":")[0] for notice in take(alice, 2)}
    assert notices == {unanswered.id: "Not confirmed", queued.id: "Not delivered"}
    with pytest.raises(Unknown):
        alice.send("bob@b", "x")
    a.kill()
    b.start()
    (late,) = bob.send_many([Draft("ann@a", "from a machine that is out")])
    a.start()
    assert "removed from the team by a" in take_one(b.client()).body
    notice = take_one(bob)
    assert notice.reply_to == late.id and notice.body.startswith("Not delivered")
    assert (roster(b)["b"]["state"], list(roster(b)), list(roster(a))) == ("removed", ["b"], ["a"])
    assert a.client().inbox() == bob.inbox() == []


def test_a_removal_spreads_and_those_whom_the_removed_machine_admitted_stay(pair, make_machine):
    a, b = pair
    c = make_machine("c", "cat").start()
    c.join(b)
    eventually(lambda: a.sees(c))
    code = b.call("invite")["code"]
    root = a.client().send(["ben", "cat@c"], "root")
    a.call("remove", machine="b")
    eventually(lambda: list(roster(c)) == ["c", "a"] and roster(b)["b"]["state"] == "removed")
    assert [copy.to for copy in c.client().reply(root, "without b").recipients] == ["ann@a"]
    assert all(box["person"] != "ben" for box in c.client().who(all=True))
    c.call("leave")
    with pytest.raises(Refused, match="invite"):
        c.call("join", code=code)


def test_a_machine_leaves_and_joins_again_with_its_mail_threads_and_keys(pair):
    a, b = pair
    ann, ben, bob = a.client(), b.client(), b.client("bob")
    from_a = ann.send("ben", "from a")
    root = ben.send("bob", "root", key="k")
    assert b.call("leave") == {"machine": "b", "told": True}
    assert take_one(ann).body.startswith("Not confirmed")
    with pytest.raises(Refused, match="not in the team"):
        ben.reply(from_a, "while out")
    assert b.join(a)["notes"] == []
    a.wait_for_listing("bob@b")
    assert states(ann.send("bob@b", "welcome back")) == ["filed"]
    assert bodies(take(bob, 2)) == ["root", "welcome back"]
    ben.reply(from_a, "back again")
    assert take_one(ann).body == "back again"
    for writer, reader in ((bob, ben), (ben, bob), (bob, ben)):
        assert [copy.to for copy in writer.reply(root, "x").recipients] == [reader.address]
    assert ben.send("bob", "root", key="k").id == root.id


def test_a_thread_with_a_machine_that_joined_again_reaches_its_mailbox(pair):
    a, b = pair
    ann, ben = a.client(), b.client()
    root = ben.send("ann", "root")
    ann.ack(root)
    b.call("leave")
    b.join(a)
    ben.ack(ben.inbox())
    ben.reply(root, "back again")
    assert [copy.to for copy in ann.reply(take_one(ann), "good").recipients] == ["ben@b"]
    assert take_one(ben).body == "good"
    ben.reply(root, "and again")
    take_one(ann)
    assert_no_more_mail(ann, ben)
