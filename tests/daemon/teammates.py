"""A mock machine, which joins a scratch team with a real invite and then says whatever a test tells it to."""

import os
from functools import partial

import msgspec
import trio

from mailbox.model import endpoints, ids, roster
from mailbox.model.mail import Envelope, Party
from mailbox.net.carrier import LinkError
from mailbox.net.identity import Identity
from mailbox.net.websocket import WebsocketNetwork
from mailbox.protocol import invites, peer
from tests.daemon.desks import name_of, unique


class Teammate:
    def __init__(self, host, folder, nursery):
        self.name = unique("mock")
        self.identity = Identity(os.urandom(32))
        self.tag = ids.tag_of(self.identity.fingerprint)
        self.sender = Party(self.tag, "mallory", "1" * 16)
        self._code = invites.decode(host.call("invite")["code"])
        self._nursery = nursery
        self._network = WebsocketNetwork(str(folder / f"{self.name}.pem"))
        self._network.trust(self.identity, [])
        self._number = 0

    async def dial(self, anonymous=False):
        async def keep_open(task_status, carrier):
            task_status.started(carrier)
            await trio.sleep_forever()

        async def run(task_status):
            address, use = endpoints.parse(self._code.addresses[0]), partial(keep_open, task_status)
            try:
                await self._network.dial(address, self._code.fingerprint, use, anonymous=anonymous)
            except LinkError:
                if not dialled:
                    raise

        dialled = False
        self.carrier = await self._nursery.start(run)
        dialled = True

    async def join(self):
        identity = self.identity
        consent = identity.sign(roster.consent_to(self._code.fingerprint))
        await self.dial(anonymous=True)
        await self.say(peer.Join(self._code.secret, identity.key, identity.certificate, consent, self.name, self.name))
        await self.hear(peer.Welcome)
        await self.link()

    async def link(self, version=peer.VERSION):
        await self.dial()
        await self.hear(peer.Hello)
        await self.say(peer.Hello(version, version, 60, 0, 0, []))

    async def say(self, frame):
        await self.carrier.send(frame if isinstance(frame, bytes) else peer.encode(frame))

    async def hear(self, kind):
        with trio.fail_after(30):
            while not isinstance(frame := peer.decode(await self.carrier.receive()), kind):
                pass
        return frame

    async def last_words(self):
        """The frames that come before the daemon hangs up."""
        frames = []
        with trio.fail_after(10):  # sooner than it would hang up for want of heartbeats
            try:
                while True:
                    frames.append(peer.decode(await self.carrier.receive()))
            except LinkError:
                return frames

    def party(self, client):
        return Party(ids.tag_of(self._code.fingerprint), name_of(client), client.welcome["incarnation"])

    def batch(self, client, body, *, id=None, thread=None, **fields):
        """One letter for a client's mailbox. `fields` go in its envelope."""
        self._number += 1
        envelope = Envelope(**{"sender": self.sender, "to": (self.party(client),), **fields})
        letter = id or ids.template(self.tag) % self._number, 0, 0, None, thread, thread, body
        return peer.Batch([peer.Parcel(msgspec.Raw(peer.encode(envelope)), [0])], [letter], [])

    async def offer(self, batch):
        """The states in the verdict on a batch."""
        await self.say(batch)
        return [report.state.name.lower() for report in (await self.hear(peer.Verdict)).reports]
