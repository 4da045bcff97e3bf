"""Session mailboxes: their keys, their presence, and being forgotten."""

import subprocess

import pytest

from mailbox.client import Closed, Refused
from tests.daemon.desks import assert_no_more_mail, await_state, bodies, listing, name_of, take_one, unique
from tests.machines import eventually

SETTINGS = {"forget_after": 0.2, "forget_grace": 0}


def outlast_a_session(desk):
    """Returns once a session that went offline just now has been forgotten."""
    canary = desk.session("canary")
    canary.close()
    desk.wait_until_gone(canary.address)


def test_a_key_returns_to_its_mailbox_and_another_key_gets_a_suffix(solo):
    first = solo.session("api")
    name = name_of(first)
    assert solo.client("other-wish", session=name).address == first.address
    assert solo.client(name, session=True).address == f"{name}-2@a"
    assert solo.client(name, session=True).address == f"{name}-3@a"


def test_a_session_never_gets_the_owners_mailbox(solo):
    assert solo.client("ann", session=True).address == "ann-2@a"
    assert solo.client(session=True).welcome["kind"] == "session"


def test_a_forgotten_session_gives_its_senders_a_notice(a, far):
    alice, api = a.open("alice"), far.session("api")
    sent = alice.send(api.address, "unread")
    api.close()
    notice = take_one(alice)
    assert notice.reply_to == sent.id and "forgotten" in notice.body
    await_state(alice, sent, "dropped")
    with pytest.raises(Closed):
        api.inbox()
    assert far.client(name_of(api), session=name_of(api)).log() == []


def test_the_newcomer_to_a_forgotten_name_sees_neither_notice_nor_answer(a, far):
    api, dropper, answerer = a.session("api"), far.open("dropper"), far.open("answerer")
    dropped, answered = api.send(dropper.address, "x"), api.send(answerer.address, "y")
    api.close()
    a.wait_until_gone(api.address)
    newcomer = a.client(name_of(api), session=True)
    assert newcomer.address == api.address
    far.close_mailbox(dropper)
    with pytest.raises(Refused):
        answerer.reply(answered, "answer")
    await_state(a.client(), dropped, "dropped")
    assert_no_more_mail(answerer, newcomer)


def test_a_session_is_kept_while_it_has_a_connection_or_a_process(solo):
    connected, running = solo.session("connected"), solo.session("running")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        running.call("describe", pid=process.pid)
        running.close()
        outlast_a_session(solo)
        assert listing(solo, connected.address)["online"] and listing(solo, running.address)["online"]
    solo.wait_until_gone(running.address)


def test_a_session_is_online_during_a_command_that_names_it(solo):
    opener = solo.session("api")
    listener = solo.client(name_of(opener))
    opener.close()
    outlast_a_session(solo)
    assert_no_more_mail(solo.open("alice"), listener)
    assert listing(solo, listener.address)["online"]


def test_an_agents_main_session_and_holder_are_kept_until_they_are_relieved(a, far):
    alice, main, holder, agent = a.open("alice"), far.session("main"), far.session("holder"), unique("agent")
    far.call("declare", name=agent, main=main.address)
    sent = alice.send(f"{agent}@{far.name}", "x")
    main.delegate(sent, holder.address)
    main.close()
    holder.close()
    outlast_a_session(far)
    for session in (main, holder):
        assert listing(a, session.address)["online"] is False
        assert session.address not in [box["address"] for box in alice.who()]
    assert "offline since" in alice.send(holder.address, "y").recipients[0].reason
    far.client().delegate(sent, main.address)
    far.wait_until_gone(holder.address)
    far.call("close", names=[agent])
    far.wait_until_gone(main.address)


def test_presence_shows_what_a_session_is_doing_and_repo_mail_finds_it(a, far):
    alice, worker, repo = a.open("alice"), far.session("worker"), unique("Repo")
    worker.call("describe", doing="fixing the build", activity="busy", repo=repo, branch="fix")
    seen = eventually(lambda: (box := listing(a, worker.address))["doing"] and box)
    assert (seen["doing"], seen["activity"], seen["branch"]) == ("fixing the build", "busy", "fix")
    assert [copy.to for copy in alice.send(f"repo:{repo}", "rebase").recipients] == [worker.address]


def test_an_offline_session_keeps_its_name_and_mail_through_a_restart_and_its_grace(make_machine):
    machine = make_machine("a", "ann", forget_after=0).start()
    machine.client("api", session="first").close()
    machine.client().send("api", "kept")
    machine.kill()
    machine.start()
    newcomer = machine.client("api", session="second")
    assert (newcomer.address, newcomer.inbox()) == ("api-2@a", [])
    original = machine.client("api", session="first")
    assert (original.address, bodies(original.inbox())) == ("api@a", ["kept"])
