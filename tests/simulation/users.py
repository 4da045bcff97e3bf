"""What the simulation's people and agents do, drawn from the seed and written in the ledger."""

from types import MappingProxyType

import trio

from mailbox.client import Draft
from mailbox.doors import DoorFailed
from mailbox.errors import Closed, MailboxError, NoDaemon, OutcomeUnknown
from mailbox.protocol.views import Page
from tests.simulation.clients import Client

SERVERS = "one", "two"  # the sessions that serve the agent
SESSIONS = "web", *SERVERS
NAMES = "api", *SESSIONS
AGENT, HOOK, GROUP = "desk", "hook", "crew"
_PATIENCE = 3600  # for the daemon to come back
_TEXTS = ["", "plain", "é\u2028`$(x)`\r\n", "long " * 2000]


class Actions:
    """Does one of `ODDS` after another, until the scenario has had enough."""

    def __init__(self, scenario, machine):
        self.scenario, self.machine = scenario, machine
        self.world, self.ledger, self.random = scenario.world, scenario.ledger, scenario.world.random
        self.client = self.holder = None
        self.born = 0

    def __str__(self):
        return str(self.holder or self.machine.name)

    async def run(self):
        # Each seed leaves some actions out, which lets the others go further.
        odds = {action: weight * self.random.choice([0, 1, 1, 1, 3]) + 0.01 for action, weight in self.ODDS.items()}
        try:
            while self.scenario.actions_left > 0:
                await trio.sleep(self.random.expovariate(1 / self.scenario.pause) * (self.random.random() < 0.7))
                self.scenario.actions_left -= bool(self.ledger.by_id)  # they count from the first mail accepted
                (action,) = self.random.choices(list(odds), list(odds.values()))
                try:
                    if self.holder is None:
                        await self.connect()
                    await getattr(self, action)()
                except MailboxError as error:
                    self.world.tell(f"{self} cannot {action}: {error.code}: {error}".replace(self.world.folder, ""))
                    self.scenario.actions_left += 0.9 * isinstance(error, NoDaemon)  # an outage uses few
                    if isinstance(error, Closed):
                        self.leave()
        finally:
            self.leave()

    async def connect(self, name=None, **options):
        self.leave()
        self.client = Client(self.machine, name, reconnect=_PATIENCE, **options)
        await self.client.connect()
        self.holder = self.ledger.holder(self.client.welcome, self.born)
        self.born = self.ledger.tick()
        if name in SERVERS:
            self.holder.agents.add(f"{AGENT}@{self.machine.name}")

    def leave(self):
        if self.client is not None:
            self.client.close()
        self.holder = None

    async def take(self, page, *, acknowledges=True):
        self.ledger.offered(self.holder, page)
        ids = [mail.id for mail in page]
        if ids:
            self.world.tell(f"{self} is offered {_labels(page)}")
        if ids and acknowledges:
            self.ledger.acknowledging(self.holder, ids)
            await self.client.ack(ids)
            self.ledger.acknowledged(self.holder, ids)
            self.world.tell(f"{self} has acknowledged them")


class User(Actions):
    """Whoever has a mailbox of one name: first one holder, and once that is closed or forgotten, the next."""

    ODDS = MappingProxyType(
        {
            "send": 8,
            "burst": 3,
            "stream": 2,
            "read": 10,
            "listen": 3,
            "reply": 6,
            "ask": 1,
            "die_reading": 2,
            "go_away": 0.7,
            "close": 0.7,
            "delegate": 2,
        }
    )

    def __init__(self, scenario, machine, name):
        super().__init__(scenario, machine)
        self.name = name
        self.answerable = []
        if f"{name}@{machine.name}" == scenario.busiest:
            self.ODDS = self.ODDS | {"listen": 30}

    async def connect(self):
        before = self.client and self.client.welcome.get("incarnation")
        await super().connect(self.name, session=(key := self.name if self.name in SESSIONS else None))
        if self.client.welcome["incarnation"] != before:
            self.answerable = []
            if self.name in ("api", "one"):
                await self.client.call("open", names=[self.name], groups=[GROUP], session=key)

    def _recipients(self):
        def one():
            name = self.random.choice([*NAMES, AGENT, HOOK] * 5 + ["nobody"])
            return f"{name}@{self.random.choice(self.world.machines).name}"

        if self.random.random() < 0.3:
            return self.scenario.busiest
        if self.random.random() < 0.15:
            return self.random.choice([f"group:{GROUP}"] * 3 + ["group:all"])
        return ",".join(one() for _ in range(self.random.choice([1, 1, 1, 2, 3])))

    def _draft(self, to, parent=None):
        random = self.random
        files = [(f"f{n}.bin", random.randbytes(random.choice([0, 9, 9000]))) for n in range(random.randrange(-12, 3))]
        message, body = self.ledger.sending(self.holder, to, random.choices(_TEXTS, [5, 5, 5, 1])[0], files, parent)
        options = {"files": files, "receipt": random.random() < 0.2, "fyi": random.random() < 0.1}
        if random.random() < 0.4:
            options["key"] = message.label
        self.world.tell(f"{self} sends {message.label} to {to or f'the thread of {parent.label}'}")
        return message, body, options

    def _sent(self, message, result):
        self.ledger.sent(message, result)
        states = " ".join(f"{copy.to}:{copy.state}" for copy in message.first_copies)
        self.world.tell(f"{self} hears of {message.label}: {message.id} {states or result.code}")

    async def _send(self, message, operation, target, body, options):
        was_in_doubt = False
        while True:
            try:
                result = await operation(target, body, **options)
            except MailboxError as error:
                result = error
            if not isinstance(result, OutcomeUnknown) or "key" not in options:
                break
            was_in_doubt = True
        self._sent(message, result)
        message.has_waited = True
        message.is_refused &= not was_in_doubt
        if isinstance(result, Closed):
            raise result

    async def send(self):
        message, body, options = self._draft(to := self._recipients())
        if self.random.random() < 0.15:
            options |= {"until": self.random.choice(["filed", "read"]), "timeout": self.random.random()}
        await self._send(message, self.client.send, to, body, options)

    async def stream(self):
        """Several batches are in flight at once."""
        for _ in range(5):
            await self._send_many([self.scenario.busiest])
            await trio.sleep(self.random.uniform(0, 2) * self.world.network.latency)

    async def burst(self):
        await self._send_many(
            self.random.choices([self._recipients(), self._recipients()], k=self.random.randint(2, 8))
        )

    async def _send_many(self, recipients):
        drafts = [self._draft(to) for to in recipients]
        try:
            results = await self.client.send_many([Draft(m.to, body, **options) for m, body, options in drafts])
        except MailboxError as error:
            results = error.results or [error] * len(drafts)
        for (message, _, _), result in zip(drafts, results, strict=True):
            self._sent(message, result)

    async def reply(self):
        if not self.answerable:
            return await self.read()
        parent = self.random.choice(self.answerable[-4:])
        message, body, options = self._draft(None, parent)
        options |= self.random.choice([{}, {}, {"only": True}, {"all": True}])
        await self._send(message, self.client.reply, parent.id, body, options)

    async def ask(self):
        message, body, options = self._draft(to := self._recipients())
        message.is_unordered = True  # its answer is taken out of turn
        try:
            answer = await self.client.ask(to, body, timeout=3 * self.scenario.pause, ack=False, **options)
        except MailboxError as error:
            self._sent(message, error)
        else:
            await self.take([answer])

    async def read(self, acknowledges=True):
        page = await self.client.receive(self.random.choice([1, 3, 100, 100]), self.random.choice([0, 0.3]))
        self.answerable += [self.ledger.message_of(mail) for mail in page if mail.kind == "mail"]
        await self.take(page, acknowledges=acknowledges)

    async def listen(self):
        """One at a time, so that a full inbox has room now and again."""
        for _ in range(10):
            page = await self.client.receive(1, 4 * self.scenario.pause)
            await trio.sleep(self.random.uniform(0, 4) * self.world.network.latency)
            await self.take(page)
            if not page:
                return

    async def die_reading(self):
        await self.read(acknowledges=False)
        self.leave()

    async def go_away(self):
        self.leave()
        await trio.sleep(self.random.uniform(1, 6))

    async def close(self):
        self.world.tell(f"{self} closes")
        await self.client.call("close", names=[self.name])

    async def delegate(self):
        if self.holder.agents and self.answerable:
            *_, root = (message := self.random.choice(self.answerable[-3:])).lineage()
            root.is_unordered = True  # unread mail may follow the thread to its holder
            session = self.random.choice(SERVERS)
            await self.client.delegate(message.id, session)
            self.world.tell(f"{self} has delegated {root.label} to {session}")


class Owner(Actions):
    ODDS = MappingProxyType({"settle": 4, "set_policy": 1, "declare": 1, "close": 0.7, "read": 1})

    async def settle(self, share=0.6):
        held = Page(await self.client.call("held", limit=1000))
        for verb in ("approve", "reject"):
            chosen = [mail for mail in held if self.random.random() < share]
            held = [mail for mail in held if mail not in chosen]
            for mail in chosen:
                self.ledger.message_of(mail).was_held = True
            if chosen:
                self.world.tell(f"{self} will {verb} {_labels(chosen)}")
                await self.client.call(verb, ids=[mail.id for mail in chosen])

    async def set_policy(self):
        rule = self.random.choice(["accept", "hold", "hold", "refuse", "default", "default"])
        self.world.tell(f"{self} sets the policy {rule}")
        await self.client.call("policy", rule=rule)

    async def declare(self):
        main = self.random.choice(SERVERS)
        self.world.tell(f"{self} declares {main} the agent's main session")
        await self.client.call("declare", name=AGENT, main=main)

    async def close(self):
        name = self.random.choice(NAMES)
        self.world.tell(f"{self} closes {name}")
        await self.client.call("close", names=[name])

    async def read(self):
        await self.take(await self.client.receive())


async def open_hook(scenario, machine):
    """A mailbox whose door takes its mail, or fails, or hangs."""
    world, ledger = scenario.world, scenario.ledger
    client = await machine.client(HOOK)
    holder = ledger.holder(client.welcome)
    client.close()

    async def behave(page):
        ledger.offered(holder, page)
        world.tell(f"the door of {holder} is offered {_labels(page)}")
        mood = 1 if scenario.is_calm else world.random.random()
        await trio.sleep(60 if mood < 0.1 else mood / 10)
        if mood < 0.4:
            raise DoorFailed("it exited with status 1")
        ledger.acknowledging(holder, [mail.id for mail in page])

    await machine.open_door(HOOK, behave)


def _labels(page):
    return " ".join(m.body.partition("\n")[0] if m.kind == "mail" else f"{m.kind}({m.reply_to})" for m in page)
