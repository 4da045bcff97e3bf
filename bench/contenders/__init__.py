"""What every contender offers: a fresh server, and connections to it through its public Python client.

The methods are coroutines so that one piece of code drives them all. A blocking client simply blocks in them.
"""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.machines import scratch_environment

#: A mailbox's name and a body.
Letter = tuple[str, str]


class Sender(ABC):
    """Both methods return only once the server has accepted the mail."""

    @abstractmethod
    async def send(self, to: str, body: str) -> None: ...

    @abstractmethod
    async def send_many(self, letters: Sequence[Letter]) -> None: ...

    async def finish(self) -> None:  # noqa: B027
        """Wait for whatever flows back to a sender."""


class Reader(ABC):
    @abstractmethod
    async def receive(self, limit: int, wait: float) -> list[str]:
        """The next bodies, or none after `wait` seconds. With a wait, `limit` more are sure to come."""

    @abstractmethod
    async def ack(self) -> None:
        """Acknowledge what `receive` last gave, and wait for the server to confirm it."""


@dataclass
class Site(ABC):
    """A running contender. It is pickled to each worker, which connects for itself."""

    servers: dict[str, int] = field(default_factory=dict, kw_only=True)  # process ids, by the name to report
    in_one_process = False

    @abstractmethod
    async def sender(self, name: str) -> Sender: ...

    @abstractmethod
    async def readers(self, names: Sequence[str]) -> list[Reader]:
        """One for each mailbox, or one for them all."""


class Contender(ABC):
    name: str
    #: The most messages to give it in one trial, where more would take too long or count against it.
    most = 10**9

    @abstractmethod
    def serve(self, folder: Path, names: Sequence[str]) -> AbstractContextManager[Site]:
        """Start with empty mailboxes of these names, keeping all files in `folder`."""


@contextmanager
def server(command: list[str], folder: Path, environment: dict[str, str] | None = None) -> Iterator[int]:
    """Run a peer's server, with its output in `folder/log`. Gives its process id."""
    environment = {**scratch_environment(folder), **(environment or {})}
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process.pid
        finally:
            process.kill()
