"""Run real daemons on loopback under bursts and faults, and judge what their clients saw."""

import argparse
import gc
import itertools
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random

from tests.machines import Machine, eventually
from tests.simulation.bursts import PASSING, STEADY, Quota, Writer
from tests.simulation.ledger import Broken, Ledger
from tests.simulation.proxy import Proxy
from tests.simulation.simulate import listed, positive

_HEARTBEAT = 0.4  # so that a pause of a second or two is enough to end a link
_LONGEST_FAULT = 5 * _HEARTBEAT
_AT_ONCE = 2  # faults
_SETTLING = 60  # seconds in which no message ends, before those that are left count as lost
_STATUSES = 10_000


class Chaos:
    def __init__(self, folder, *, daemons, messages, faults, seed=0, timeout=1800, show=lambda line: None):
        self.random = Random(seed)
        self.ledger, self.quota, self.lock = Ledger(), Quota(), threading.Lock()
        self.machines = [
            Machine(Path(folder, f"m{n}"), f"m{n}", f"person{n}", heartbeat=_HEARTBEAT) for n in range(daemons)
        ]
        self.untroubled = {machine: threading.Lock() for machine in self.machines}
        self.faults = Counter()
        self.errors = []  # that clients met
        self.is_calm = self.is_over = False
        self._messages, self._faults, self._show = messages, faults, show
        self._proxies = {}
        self._started = self._shown = time.monotonic()
        self._deadline = self._started + timeout

    def run(self):
        """Raises, or returns how many copies ended in each state."""
        with ExitStack() as stack:
            self._form_team(stack)
            writers = [Writer(self, machine, name) for machine in self.machines for name in (STEADY, PASSING)]
            for machine, other in itertools.product(self.machines, repeat=2):
                machine.wait_for_listing(f"{STEADY}@{other.name}")
            stack.callback(setattr, self, "is_over", True)
            for writer in writers:
                writer.start()
            self._make_trouble()
            self._settle()
            self.is_over = True
            self._wait(lambda: not any(writer.is_alive() for writer in writers))
            for machine in self.machines:
                assert "Traceback" not in machine.log(), machine.log()
                assert machine.call("check")["faults"] == []
        return self.ledger.verdict()

    def _form_team(self, stack):
        for number, machine in enumerate(self.machines):
            stack.callback(machine.close)
            (me,) = machine.start().call("team")["machines"]
            proxy = self._proxies[machine] = Proxy(int(me["addresses"][0].rpartition(":")[2]))
            stack.callback(proxy.close)
            if number:
                machine.join(self.machines[number // 2], advertise=proxy.address)
            else:
                machine.call("invite", advertise=proxy.address)
        eventually(lambda: all(one.sees(other) for one, other in itertools.permutations(self.machines, 2)))

    def _make_trouble(self):
        """Each fault strikes when half of its share of the messages has been taken."""
        kinds = itertools.cycle([self._sigkill, self._cut, self._sigstop, self._sigkill, self._swallow])
        share, running = self._messages / self._faults, []
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for number, kind in zip(range(self._faults), kinds, strict=False):
                self._wait(lambda: sum(not each.done() for each in running) < _AT_ONCE)
                self.quota.allowed = round((number + 1) * share)
                self._wait(lambda: self.quota.taken >= self.quota.allowed - share / 2)
                running.append(pool.submit(self._strike, kind, self.random.random() * _LONGEST_FAULT))
        for each in running:
            each.result()
        self.is_calm = True
        self._wait(lambda: len(self.ledger.by_id) >= self._messages)

    def _strike(self, kind, seconds):
        machine = next(m for m in iter(lambda: self.random.choice(self.machines), None) if self._is_free(m))
        try:
            self.faults[kind.__name__.lstrip("_")] += 1
            kind(machine, self._proxies[machine], seconds)
        finally:
            self.untroubled[machine].release()

    def _is_free(self, machine):
        return self.untroubled[machine].acquire(timeout=0.01)

    def _sigkill(self, machine, proxy, seconds):
        proxy.is_open = False
        machine.kill()
        time.sleep(seconds / 4)
        machine.start()
        proxy.is_open = True

    def _sigstop(self, machine, proxy, seconds):
        machine.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        machine.process.send_signal(signal.SIGCONT)

    def _cut(self, machine, proxy, seconds):
        for each in self._proxies.values():  # its links go through the proxy of whichever side was dialled
            each.cut()

    def _swallow(self, machine, proxy, seconds):
        proxy.swallows_new = True
        proxy.swallow()
        time.sleep(seconds / 2)
        proxy.swallows_new = False

    def _settle(self):
        left, since = None, time.monotonic()
        while left != 0 and time.monotonic() - since < _SETTLING:
            before, left = left, 0
            for machine in self.machines:
                messages = self.ledger.unsettled(machine.name)
                for start in range(0, len(messages), _STATUSES):
                    some = messages[start : start + _STATUSES]
                    self.ledger.record_statuses(some, machine.call("status", ids=[each.id for each in some]))
                    self._look_around(f"asking {machine.name} for the status of {len(messages):,}")
                left += len(messages)
            since = since if left == before else time.monotonic()
            time.sleep(0.1)

    def _wait(self, condition):
        while not condition():
            self._look_around(f"{len(self.ledger.by_id):,} messages sent, {self.faults.total()} faults")
            time.sleep(0.005)

    def _look_around(self, progress):
        now = time.monotonic()
        if self.errors:
            raise self.errors[0]
        assert now < self._deadline, f"out of time: {progress}"
        if now - self._shown > 5:
            self._shown = now
            self._show(f"{now - self._started:4.0f} s  {progress}")


def main():
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    for name, default in ("daemons", 3), ("messages", 100_000), ("faults", 20), ("timeout", 1800), ("seed", 1):
        parser.add_argument(f"--{name}", type=positive, default=default, metavar="N", help=f"default: {default}")
    options = parser.parse_args()
    if options.daemons < 2:
        parser.error("a team needs at least 2 daemons")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemons are ended too
    gc.disable()  # the ledger only grows
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="mailbox-") as folder:
        chaos = Chaos(folder, **vars(options), show=lambda line: print(line, file=sys.stderr))
        try:
            copies = chaos.run()
        except Broken as broken:
            sys.exit(str(broken))
        except KeyboardInterrupt:
            sys.exit(130)
    print(f"None lost, doubled or reordered, on {options.daemons} daemons in {time.monotonic() - started:.0f} s.")
    print(f"{len(chaos.ledger.by_id):,} messages, whose copies ended: {listed(copies)}")
    print(f"{chaos.faults.total():,} faults: {listed(chaos.faults)}")


if __name__ == "__main__":
    main()
