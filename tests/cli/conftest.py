import os
import signal

import pytest

from mailbox.client.autostart import daemon_pid
from mailbox.home import Home


@pytest.fixture
def unstarted(make_machine):
    """A home with no daemon, where commands may start one. It is ended after the test."""
    machine = make_machine("a", "ann")
    del machine.environment["MAILBOX_AUTOSTART"]
    yield machine
    if pid := daemon_pid(Home(machine.home)):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def office(machine):
    """A running machine with the mailboxes `alice` and `bob`."""
    machine.call("open", names=["alice", "bob"])
    return machine
