"""The Python API: `Client`, and `AsyncClient` with the same methods for Trio and asyncio."""

from mailbox.client.blocking import Client
from mailbox.client.drafts import Draft
from mailbox.errors import (
    Ambiguous,
    BadInput,
    Closed,
    DiskFull,
    MailboxError,
    NoDaemon,
    OutcomeUnknown,
    Refused,
    TimedOut,
    Unknown,
)
from mailbox.protocol.views import File, Mail, Page, Recipient, Sent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mailbox.client.awaitable import AsyncClient
else:

    def __getattr__(name: str) -> object:
        if name == "AsyncClient":  # anyio is too slow an import for short commands
            from mailbox.client.awaitable import AsyncClient

            return AsyncClient
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Ambiguous",
    "AsyncClient",
    "BadInput",
    "Client",
    "Closed",
    "DiskFull",
    "Draft",
    "File",
    "Mail",
    "MailboxError",
    "NoDaemon",
    "OutcomeUnknown",
    "Page",
    "Recipient",
    "Refused",
    "Sent",
    "TimedOut",
    "Unknown",
]
