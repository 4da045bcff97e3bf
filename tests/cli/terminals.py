"""Commands that keep running, on a pipe or on a terminal of their own."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
from contextlib import contextmanager

from tests.machines import eventually


@contextmanager
def running(machine, *arguments, environment=None, **streams):
    process = subprocess.Popen(
        [sys.executable, "-m", "mailbox", *arguments],
        env={**machine.environment, **(environment or {})},
        cwd=machine.folder,
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def closed_pipe():
    """The writing end of a pipe whose reader has gone."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        yield pipe


class Terminal:
    def __init__(self, process, screen):
        self.process, self.screen = process, screen
        self.received = b""

    def _receive(self):
        while select.select([self.screen], [], [], 0)[0]:
            self.received += os.read(self.screen, 2**16)

    @property
    def text(self):
        """All that was printed, less the colours."""
        self._receive()
        return re.sub(r"\x1b\[[0-9;]*m", "", self.received.decode(errors="ignore"))

    def wait_for(self, text):
        eventually(lambda: text in self.text)

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def finish(self):
        eventually(lambda: self._receive() or self.process.poll() is not None)
        self._receive()
        return self.process.returncode


@contextmanager
def on_terminal(machine, *arguments, **environment):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    streams = {"stdin": device, "stdout": device, "stderr": device}
    try:
        with running(machine, *arguments, environment={"TERM": "xterm", **environment}, **streams) as process:
            yield Terminal(process, screen)
    finally:
        os.close(screen)
        os.close(device)
