"""The part of a mailbox's actor that tries its door: one attempt at a time, in a child task."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import trio
from msgspec import Struct, structs

from mailbox.doors import Door, DoorFailed
from mailbox.errors import MailboxError
from mailbox.model import wakes
from mailbox.model.leases import Holder
from mailbox.model.mailboxes import Box
from mailbox.protocol import views
from mailbox.store import doors, reading
from mailbox.store.copies import WAKES
from mailbox.store.db import Db
from mailbox.store.pages import LISTING_BYTES, NUMBER, Page

if TYPE_CHECKING:
    from mailbox.daemon.mailbox import MailboxActor

_MOST_MAIL = 10_000  # in one attempt
_GATHER, _GATHER_AT_MOST = 1.0, 5.0  # how long a wake waits for the rest of a peer's backlog


class TryDoor(Struct):
    pass


class Knocked(Struct):
    pass


class Attempt(Holder):
    def __init__(self, door: Door, box: Box, page: Page, through: int) -> None:
        self.door = door
        self.box = box
        self.page = page
        self.through = through
        self.scope = trio.CancelScope()
        self.is_over = False
        self.failure: DoorFailed | None = None


def json_lines(page: Page) -> bytes:
    return "".join(json.dumps(mail.as_dict()) + "\n" for mail in views.Page(structs.asdict(page))).encode()


class Waker:
    def __init__(self, actor: MailboxActor) -> None:
        self._actor = actor
        self._node = actor.node
        self._attempt: Attempt | None = None
        self._gathering_since: float | None = None
        self._gather_until = 0.0
        self._remark: str | None = None
        self._remarked_through = 0

    def expect_more(self, more_coming: bool) -> None:
        if more_coming:
            now = trio.current_time()
            if self._gathering_since is None:
                self._gathering_since = now
            self._gather_until = min(now + _GATHER, self._gathering_since + _GATHER_AT_MOST)
        else:
            self._gather_until = 0

    async def consider(self) -> None:
        """Do whatever is due. If the store cannot record it now, look again later."""
        try:
            await self._consider()
        except MailboxError:
            self._actor.timers.set("door", self._node.settings.retry_first, TryDoor())

    async def _consider(self) -> None:
        actor, node = self._actor, self._node
        if self._attempt is not None and self._attempt.is_over:
            await self._conclude(self._attempt)
        box, waking, newest = await node.store.read(self._standing)
        if self._attempt is not None:
            if box is None:
                self._attempt.scope.cancel()
            return
        if box is None or (box.door is None and box.wake is None and self._remark is None):
            actor.timers.cancel("door")
            return
        wake = box.wake
        if wake is not None and (not waking or (wake.expired and newest > wake.through)):
            await node.store.call(doors.set_wake, box.id, wake := None)
        await self._tell_senders(wakes.remark(wake))
        actor.timers.cancel("door")
        door = node.door_of(box)
        if door is None or (wake and wake.expired) or waking <= actor.leases.count(WAKES, WAKES):
            return
        delay = self._gather_until - trio.current_time()
        if wake is not None and wake.next_try is not None:
            delay = max(delay, min(wake.next_try - node.now(), node.settings.retry_last))
        if delay > 0.001:
            actor.timers.set("door", delay, TryDoor())
        else:
            await self._begin(door, box, newest)

    def _standing(self, db: Db) -> tuple[Box | None, int, int]:
        tally = db.copies.tally(self._actor.box)
        return db.directory.living(self._actor.box), tally.waking, tally.newest_waking

    async def _begin(self, door: Door, box: Box, newest: int) -> None:
        attempt = Attempt(door, box, Page([], []), newest)
        attempt.page = await self._actor.lease(attempt, _MOST_MAIL, LISTING_BYTES)
        if attempt.page.rows:
            self._attempt, self._gathering_since = attempt, None
            self._actor.tasks.start_soon(self._knock, attempt)

    async def _knock(self, attempt: Attempt) -> None:
        handover = self._node.settings.handover
        with attempt.scope:
            try:
                with trio.fail_after(handover):
                    await attempt.door.knock(json_lines(attempt.page))
            except trio.TooSlowError:
                attempt.failure = DoorFailed(f"the door did not finish within handover ({handover:g} s)")
            except DoorFailed as failure:
                attempt.failure = failure
        attempt.is_over = True
        self._actor.ref.post(Knocked())

    async def _conclude(self, attempt: Attempt) -> None:
        messages = [row[NUMBER] for row in attempt.page.rows]
        await self._node.store.call(_record, attempt, messages)
        self._actor.leases.release(messages)
        self._attempt = None

    async def _tell_senders(self, remark: str | None) -> None:
        if remark != self._remark:
            self._remarked_through = 0
        elif remark is None:
            return
        store, box = self._node.store, self._actor.box
        while through := await store.call(doors.remark_on_unread, box, remark, self._remarked_through):
            self._remarked_through = through
        self._remark = remark


def _record(db: Db, attempt: Attempt, messages: list[int]) -> None:
    box, failure = db.directory.living(attempt.box.id), attempt.failure
    if box is None:
        return
    wake = None
    if failure is None:
        reading.acknowledge_numbers(db, box.id, messages)
    else:
        wake = wakes.failed(box.wake, failure.reason, failure.detail, attempt.through, db.now, db.settings)
    doors.record_attempt(db, box, attempt.door.name, wake)
    if box.command != attempt.box.command:  # mended meanwhile, so the new door gets its turn at once
        doors.set_wake(db, box.id, None)
