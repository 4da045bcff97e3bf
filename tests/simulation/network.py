"""Links in memory, which take time, stall, break and fall silent. A machine's host name is its name."""

from collections import deque
from contextlib import suppress

import trio

from mailbox.net.carrier import HANDSHAKE_TIME, LinkError
from mailbox.protocol import peer

_HANGUP = object()


class Pipe:
    """One direction of a connection."""

    def __init__(self):
        self._items = deque()
        self._changed = trio.lowlevel.ParkingLot()
        self._is_closed = False

    def put(self, item, delay=0, gate=None):
        if not self._is_closed:
            self._items.append((trio.current_time() + delay, gate, item))
            self._changed.unpark_all()

    def close(self, delay=0):
        """What is under way still arrives."""
        self.put(_HANGUP, delay)
        self._is_closed = True

    def silence(self):
        """Nothing more arrives, not even the news that nothing will."""
        self._items.clear()
        self._is_closed = True

    def cut(self):
        self._items.clear()
        self._is_closed = False
        self.close()

    async def wait(self):
        while True:
            if not self._items:
                await self._changed.park()
                continue
            due, gate, _ = self._items[0]
            if due > trio.current_time():
                with trio.move_on_at(due):
                    await self._changed.park()
            elif gate is not None and not gate.is_open:
                gate.waiting.append(self._changed)
                await self._changed.park()
            else:
                return

    async def get(self, hangup):
        await trio.lowlevel.checkpoint()
        await self.wait()
        if self._items[0][2] is _HANGUP:
            raise hangup
        return self._items.popleft()[2]


class Gate:
    """Stops the frames that `matches` picks, and so all that follow them on their connection, until it is opened."""

    def __init__(self, route, matches, loses):
        self.route, self.matches, self.loses = route, matches, loses
        self.is_open = False
        self.reached = trio.Event()
        self.waiting = []

    def open(self):
        self.is_open = True
        for lot in self.waiting:
            lot.unpark_all()


class Carrier:
    def __init__(self, network, interface, route, fingerprint, pipes):
        self.peer = fingerprint
        self.heard_at = trio.current_time()
        self.interface, self.route = interface, route
        self.incoming, self.outgoing = pipes
        self._network = network

    async def send(self, frame):
        await trio.lowlevel.checkpoint()
        gate = self._network.gate_for(self.route, frame)
        if gate is None or not gate.loses:
            self.outgoing.put(frame, self._network.delay(), gate)

    async def receive(self):
        frame = await self.incoming.get(LinkError("the connection was closed"))
        self.heard_at = trio.current_time()
        return frame

    def close(self):
        self.outgoing.close(self._network.delay())
        self._network.carriers.pop(self, None)


class Network:
    def __init__(self, random):
        self.latency = 0.001
        self.listeners = {}  # by host
        self.carriers = {}  # the open ends of connections
        self.dials = []  # (time, from, to)
        self._random = random
        self._gates = []
        self._unreachable = set()

    def delay(self):
        return self._random.uniform(0.5, 1.5) * self.latency

    def hold(self, source, target, matches=lambda frame: True, *, loses=False):
        """With `loses`, the frames picked vanish instead, and the others pass."""
        self._gates = [gate for gate in self._gates if not gate.is_open]
        self._gates.append(Gate((source.name, target.name), matches, loses))
        return self._gates[-1]

    def gate_for(self, route, frame):
        for gate in self._gates:
            if gate.route == route and not gate.is_open and gate.matches(peer.decode(frame)):
                gate.reached.set()
                return gate
        return None

    def between(self, one, other):
        return [carrier for carrier in self.carriers if {*carrier.route} == {one.name, other.name}]

    def cut(self, one, other):
        """Both ends see their connections break, and what was under way is lost."""
        for carrier in self.between(one, other):
            carrier.incoming.cut()

    def silence(self, one, other):
        """Their present connections are half-open from now on."""
        for carrier in self.between(one, other):
            carrier.incoming.silence()

    def part(self, one, other):
        self.silence(one, other)
        self._unreachable.add(frozenset((one.name, other.name)))

    def mend(self, one, other):
        self._unreachable.discard(frozenset((one.name, other.name)))

    def reaches(self, route):
        return frozenset(route) not in self._unreachable


class Interface:
    """The `Network` of one run of one daemon."""

    def __init__(self, network, host):
        self.network, self.host = network, host
        self.identity, self.certificates = None, ()
        self._is_dead = False

    def trust(self, identity, certificates):
        self.identity, self.certificates = identity, certificates

    def die(self, *, silently):
        self._is_dead = True
        self.network.listeners.pop(self.host, None)
        for carrier in [carrier for carrier in self.network.carriers if carrier.interface is self]:
            if silently:
                carrier.outgoing.silence()
            carrier.close()

    async def listen(self, endpoint):
        return Listener(self, endpoint.port or 7447)

    async def dial(self, endpoint, expected, use, *, anonymous=False):
        network, route = self.network, (self.host, endpoint.host)
        network.dials.append((trio.current_time(), *route))
        await trio.sleep(3 * network.delay())
        if self._is_dead or not network.reaches(route):
            await trio.sleep(HANDSHAKE_TIME)
            raise LinkError("timed out")
        listener = network.listeners.get(endpoint.host)
        if listener is None:
            raise LinkError("connection refused")
        far = listener.interface
        if far.identity.fingerprint != expected:
            raise LinkError("another machine answered")
        if not anonymous and self.identity.certificate not in far.certificates:
            raise LinkError("unknown certificate")
        pipes = Pipe(), Pipe()
        ours = Carrier(network, self, route, expected, pipes)
        theirs = Carrier(network, far, route[::-1], None if anonymous else self.identity.fingerprint, pipes[::-1])
        network.carriers |= {ours: None, theirs: None}
        listener.accept(theirs)
        try:
            return await use(ours)
        finally:
            ours.close()


class Listener:
    def __init__(self, interface, port):
        self.interface, self.port = interface, port

    async def serve(self, use):
        async def answer(carrier):
            try:
                with suppress(LinkError):
                    await use(carrier)
            finally:
                carrier.close()

        listeners, host = self.interface.network.listeners, self.interface.host
        async with trio.open_nursery() as nursery:
            self.accept = lambda carrier: nursery.start_soon(answer, carrier)
            await trio.lowlevel.checkpoint()
            listeners[host] = self
            try:
                await trio.sleep_forever()
            finally:
                listeners.pop(host, None)
