"""The janitor: sleeps until the next thing expires, indexes while mail pauses, and notices the machine's sleep."""

from __future__ import annotations

from typing import TYPE_CHECKING, assert_never

import trio
from msgspec import Struct

from actors import Actor
from mailbox.daemon import link
from mailbox.errors import MailboxError
from mailbox.store import chores, index
from mailbox.store.db import Db

if TYPE_CHECKING:
    from mailbox.daemon.node import Node

INDEX_AFTER = 1.0  # seconds with no new mail
_LONGEST_SLEEP = 3600.0
_AFTER_FAILURE = 30.0


class Look(Struct):
    pass


class JanitorActor(Actor[Look]):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._rested_at = node.now(), trio.current_time()
        self._rest = 0.0
        self._newest = 0
        self._newest_at = 0.0

    async def catch_up(self) -> None:
        await self.handle([])

    async def handle(self, messages: list[Look]) -> None:
        for message in messages:
            if not isinstance(message, Look):
                assert_never(message)
        self._notice_sleep()
        try:
            self._rest = await self._work()
        except MailboxError:
            self._rest = _AFTER_FAILURE
        self._rested_at = self._node.now(), trio.current_time()
        self.timers.set("look", self._rest, Look())

    async def _work(self) -> float:
        """Do one bounded piece, if any is due. Returns how long to rest."""
        node = self._node
        due, newest, is_behind, has_peers = await node.store.read(_standing)
        if newest != self._newest:
            self._newest, self._newest_at = newest, trio.current_time()
        until_chores = due - node.now()
        until_index = self._newest_at + INDEX_AFTER - trio.current_time() if is_behind else _LONGEST_SLEEP
        if until_chores <= 0:
            await node.store.call(chores.step)
        elif until_index <= 0.001:
            await node.store.call(index.step)
        else:
            node.keep_ballast()
            # Timers stand still while the machine sleeps, so with links to mend it has to look at the clock.
            return max(0.001, min(until_chores, until_index, node.settings.heartbeat if has_peers else _LONGEST_SLEEP))
        return 0

    def _notice_sleep(self) -> None:
        node, (wall, clock) = self._node, self._rested_at
        unaccounted = node.now() - wall - min(trio.current_time() - clock, self._rest)
        if unaccounted > max(2.0, 2 * node.settings.heartbeat):
            node.live.awake_since = node.now()
            node.links.post_to_all(link.Woke())


def _standing(db: Db) -> tuple[float, int, bool, bool]:
    return chores.next_due(db), db.newest, index.is_behind(db), len(db.directory.machines) > 1
