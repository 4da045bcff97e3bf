"""How a mailbox's reader is reached when it is not already waiting. One file a door."""

from typing import Protocol

from mailbox.home import Home
from mailbox.model.mailboxes import Box


class DoorFailed(Exception):
    """`reason` may be shown to senders anywhere in the team; `detail` stays on this machine."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = detail


class Door(Protocol):
    name: str

    async def knock(self, mail: bytes) -> None:
        """Hand over mail, given as JSON lines. Returning acknowledges it.

        Raises `DoorFailed`. It is cancelled at `handover`, and must then leave nothing running.
        """


def door_of(box: Box, home: Home) -> Door | None:
    from mailbox.doors.command import CommandDoor

    return CommandDoor(box.command, home, box.name) if box.command else None
