"""Both clients repeat a request safely when their connection is cut."""

import asyncio
from functools import partial

import anyio
import pytest

from mailbox.client import AsyncClient, Client, Closed, Draft, NoDaemon, OutcomeUnknown
from tests.client.relays import Relay
from tests.daemon.desks import bodies, name_of, states, take_one
from tests.machines import eventually


class Awaited:
    """An `AsyncClient` that a test can use as it would a `Client`."""

    def __init__(self, backend, *args, **options):
        self._backend, self._client = backend, AsyncClient(*args, **options)
        self.connect()

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *args, **options: anyio.run(partial(method, *args, **options), backend=self._backend)


@pytest.fixture(params=["blocking", "trio", "asyncio"])
def connect(request):
    clients = []

    def make(*args, **options):
        kind = Client if request.param == "blocking" else partial(Awaited, request.param)
        clients.append(kind(*args, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def relay(solo, tmp_path):
    relay = Relay(tmp_path / "relay", solo.home)
    yield relay
    relay.close()
    assert relay.has_lost_all


def test_a_send_whose_answer_is_lost_is_stored_once(solo, relay, connect):
    alice, bob = connect(name_of(solo.open("alice")), home=relay.home.path), solo.open("bob")
    relay.lose_answer_to("send")
    relay.lose_answer_to("send")
    sent = [alice.send(bob.address, "one")]
    relay.lose_answer_to("send")
    sent += alice.send_many(Draft(bob.address, body) for body in ("two", "three"))
    assert [mail.id for mail in bob.inbox()] == [each.id for each in sent]


def test_a_send_whose_answer_is_lost_to_a_restart_is_stored_once(solo, relay, connect):
    alice, bob = connect(name_of(solo.open("alice")), home=relay.home.path), solo.open("bob")
    relay.lose_answer_to("send", then=lambda: (solo.machine.kill(), solo.machine.start()))
    sent = alice.send(bob.address, "once")
    assert [mail.id for mail in bob.inbox()] == [sent.id]


def test_a_lost_page_is_offered_again_and_a_lost_acknowledgement_is_harmless(solo, relay, connect):
    alice, bob = solo.open("alice"), solo.open("bob")
    reader = connect(name_of(bob), home=relay.home.path)
    sent = alice.send(bob.address, "x", receipt=True)
    relay.lose_answer_to("receive")
    relay.lose_answer_to("ack")
    reader.ack(reader.receive(wait=30))
    assert states(alice.status(sent)) == ["read"] and len(alice.inbox()) == 1


def test_an_ask_survives_losing_each_of_its_answers(solo, relay, connect, meanwhile):
    alice, bob = connect(name_of(solo.open("alice")), home=relay.home.path), solo.open("bob")
    for op in ("send", "answer", "ack"):
        relay.lose_answer_to(op)
    meanwhile(lambda: bob.reply(take_one(bob), "yes"))
    assert alice.ask(bob.address, "ready?", timeout=30).body == "yes"
    assert bodies(alice.log()) == ["ready?", "yes"] and alice.inbox() == []


def test_a_client_comes_back_as_its_incarnation_and_never_as_its_name(solo, relay, connect):
    original = solo.open("alice")
    name = name_of(original)
    alice = connect(name, home=relay.home.path, create=True)
    solo.call("rename", old=name, new=f"{name}-renamed")
    solo.client(name).send(name, "the newcomer's")
    relay.lose_answer_to("inbox")
    assert alice.inbox() == []
    relay.lose_answer_to("inbox", then=lambda: solo.call("close", names=[f"{name}-renamed"]))
    with pytest.raises(Closed):
        alice.inbox()


def test_a_daemon_that_stays_away_is_an_error_that_says_what_is_known(solo, relay, connect, tmp_path):
    with pytest.raises(NoDaemon, match="mailbox run"):
        connect(home=tmp_path / "empty")
    bob = solo.open("bob")
    alice = connect(home=relay.home.path, reconnect=0.05)
    relay.lose_answer_to("send", then=relay.close)
    with pytest.raises(OutcomeUnknown):
        alice.send(bob.address, "stored")
    with pytest.raises(NoDaemon):
        alice.send(bob.address, "never written")
    assert bodies(bob.inbox()) == ["stored"]


def test_waits_go_on_through_a_restart(solo, meanwhile):
    alice, bob, carol = solo.open("alice"), solo.open("bob"), solo.open("carol")

    async def ask():
        async with AsyncClient(name_of(alice), home=solo.home) as client:
            return await client.ask(bob.address, "question", timeout=60)

    asking, listening = meanwhile(asyncio.run, ask()), meanwhile(carol.receive, wait=None)
    until_read = meanwhile(alice.send, bob.address, "read me", until="read")
    eventually(lambda: len(bob.inbox()) == 2)
    solo.machine.kill()
    solo.machine.start()
    for mail in bob.receive():
        bob.reply(mail, f"re {mail.body}")
    bob.send(carol.address, "heard")
    assert (asking.result().body, bodies(listening.result())) == ("re question", ["heard"])
    assert states(until_read.result()) == ["replied"]
