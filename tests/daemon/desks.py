"""Sharing a module's daemons between its tests, each of which gets mailboxes of its own."""

import itertools
import socket
from contextlib import closing

import apsw

from tests.machines import eventually

_serial = itertools.count()


def unique(name):
    return f"{name}{next(_serial)}"


class Desk:
    """One test's use of a running machine."""

    def __init__(self, machine, teammates=()):
        self.machine = machine
        self.name, self.home, self.call = machine.name, machine.home, machine.call
        self._teammates = teammates
        self._clients = []

    def client(self, name=None, **options):
        """A client for exactly this name, once the team knows that its mailbox has it."""
        client = self.machine.client(name, **options)
        self._clients.append(client)
        self._wait_for_team(client.address, listed=True)
        return client

    def open(self, role, **options):
        """A client for a new permanent mailbox. `options` are those of the `open` request."""
        name = unique(role)
        self.call("open", names=[name], **options)
        return self.client(name)

    def session(self, role):
        name = unique(role)
        return self.client(name, session=name)

    def close_mailbox(self, client):
        self.call("close", names=[client.address])
        self.wait_until_gone(client.address)

    def wait_until_gone(self, address):
        eventually(lambda: listing(self, address) is None)
        self._wait_for_team(address, listed=False)

    def clear(self):
        for client in self._clients:
            client.close()

    def _wait_for_team(self, address, listed):
        for teammate in self._teammates:
            eventually(lambda: (listing(teammate, address) is not None) == listed)  # noqa: B023


def listing(machine, address):
    return next((box for box in machine.call("who", all=True)["mailboxes"] if box["address"] == address), None)


def roster(machine):
    return {each["machine"]: each for each in machine.call("team")["machines"]}


def port_of(machine):
    return int(roster(machine)[machine.name]["addresses"][0].rpartition(":")[2])


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def name_of(client):
    return client.address.partition("@")[0]


def bodies(mails):
    return [mail.body for mail in mails]


def take(client, count):
    """The next `count` messages, acknowledged."""
    mails = []
    while len(mails) < count:
        page = client.receive(limit=count - len(mails), wait=30)
        assert page, f"only {len(mails)} of {count} messages came"
        client.ack(page)
        mails += page
    return mails


def take_one(client):
    return take(client, 1)[0]


def states(sent):
    return [copy.state for copy in sent.recipients]


def await_state(client, sent, state):
    """The first recipient's copy, once it is in that state."""
    return eventually(lambda: (copy := client.status(sent).recipients[0]).state == state and copy)


def assert_no_more_mail(sender, reader):
    """Mail is filed in order, so whatever was on its way from the sender's machine comes before this."""
    sender.send(reader.address, "the last word")
    assert bodies(reader.receive(wait=30)) == ["the last word"]


def edit_store(machine, statement):
    with closing(apsw.Connection(str(machine.home / "mailbox.db"))) as connection:
        connection.set_busy_timeout(10_000)
        return connection.execute(statement).fetchall()
