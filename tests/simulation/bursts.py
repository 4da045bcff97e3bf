"""The traffic of a chaos run: one thread for each mailbox, which sends bursts, reads, replies and writes the ledger."""

import threading
from random import Random

from mailbox.client import Draft
from mailbox.errors import MailboxError

STEADY, PASSING, GROUP = "steady", "passing", "crew"
_BURST = 500
_PADDING = "." * 200
_PATIENCE = 120  # for the daemon to come back


class Quota:
    """Lets the messages go a share at a time, so that they are spread over the faults."""

    def __init__(self):
        self.allowed = self.taken = 0

    def take(self, wanted):
        count = min(wanted, self.allowed - self.taken)
        self.taken += count
        return count


class Writer(threading.Thread):
    """The `passing` mailbox is closed now and then, with mail unread, and its name is taken again."""

    def __init__(self, chaos, machine, name):
        super().__init__(daemon=True)
        self._chaos, self._machine, self._name = chaos, machine, name
        self._ledger, self._lock = chaos.ledger, chaos.lock
        self._random = Random(chaos.random.random())
        self._open()

    def _open(self):
        born = self._ledger.tick()
        self._client = self._machine.client(self._name, reconnect=_PATIENCE)
        self.holder = self._ledger.holder(self._client.welcome, born)
        if self._name == STEADY:
            self._client.call("open", names=[STEADY], groups=[GROUP])

    def run(self):
        try:
            while not self._chaos.is_over:
                self._read(wait=0 if self._send_burst() else 0.1)
                if self._name == PASSING and not self._chaos.is_calm and self._random.random() < 0.1:
                    self._close_and_reopen()
            while self._read(wait=0):
                pass
            self.holder.is_alive = True
        except Exception as error:
            self._chaos.errors.append(error)

    def _close_and_reopen(self):
        with self._chaos.untroubled[self._machine]:  # a first connection is not retried
            self._machine.call("close", names=[PASSING])
            self._client.close()
            self._open()

    def _recipients(self):
        random, machines = self._random, self._chaos.machines
        if random.random() < 0.03:
            return f"group:{GROUP}"
        chosen = random.sample(machines, 1 + (random.random() < 0.1))
        return ",".join(f"{PASSING if random.random() < 0.2 else STEADY}@{each.name}" for each in chosen)

    def _send_burst(self):
        choices = [self._recipients() for _ in range(3)]
        with self._lock:
            count = self._chaos.quota.take(self._random.randint(1, _BURST))
            drafts = [self._ledger.sending(self.holder, to, _PADDING) for to in self._random.choices(choices, k=count)]
        self._send(drafts)
        return count

    def _send(self, drafts):
        try:
            results = self._client.send_many(
                [Draft(m.to, body, reply_to=m.parent.id) if m.parent else Draft(m.to, body) for m, body in drafts]
            )
        except MailboxError as error:  # a name here may be between two holders
            if len(error.results) < len(drafts):
                raise
            results = error.results
        with self._lock:
            for (message, _), result in zip(drafts, results, strict=True):
                self._ledger.sent(message, result)
            self._chaos.quota.taken -= sum(message.is_refused for message, _ in drafts)

    def _read(self, wait):
        page = self._client.receive(4 * _BURST, wait)
        ids = [mail.id for mail in page]
        with self._lock:
            self._ledger.offered(self.holder, page)
            self._ledger.acknowledging(self.holder, ids)
            parents = [self._ledger.message_of(mail) for mail in page[::50] if mail.kind == "mail"]
            parents = parents[: self._chaos.quota.take(len(parents))]
            replies = [self._ledger.sending(self.holder, None, _PADDING, parent=parent) for parent in parents]
        self._send(replies)
        self._client.ack(ids)
        with self._lock:
            self._ledger.acknowledged(self.holder, ids)
        return page
