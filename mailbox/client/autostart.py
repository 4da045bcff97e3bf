"""Starting a daemon for a client that finds none."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mailbox.client.core import Steps
    from mailbox.home import Home


def start(home: Home, absence: OSError) -> Steps[None]:
    raise absence
    yield
