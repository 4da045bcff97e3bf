"""A disk that fills, fails or is damaged."""

import os
from contextlib import closing
from pathlib import Path

import apsw
import pytest
import trio

from mailbox.client import Draft
from mailbox.errors import DiskFull, OutcomeUnknown, StoreUnusable
from tests.simulation.steps import bodies, state
from tests.simulation.world import simulated

_PAGE = 8192


def files_of(machine):
    """The store and its log, unless that is empty."""
    paths = Path(machine.home.store), Path(f"{machine.home.store}-wal")
    return [path.read_bytes() if path.exists() else b"" for path in paths]


async def stopped_with_mail(world):
    a = await world.machine("a", "ann")
    await (await a.client("sender")).send_many([Draft("ann", f"precious {n} " + "." * 1000) for n in range(100)])
    await a.stop()
    return a


@simulated
async def test_a_nearly_full_disk_refuses_new_mail_while_reading_and_pruning_go_on(world):
    a = await world.machine("a", "ann")
    sender, owner = await a.client("sender"), await a.client()
    await sender.send("ann", "before")
    free, a.free_bytes = a.free_bytes, 1000
    with pytest.raises(DiskFull, match="mailbox prune"):
        await sender.send("ann", "during")
    await owner.ack(await owner.receive())
    assert (await owner.call("prune", older_than=0))["pruned"] == 1
    a.free_bytes = free
    await sender.send("ann", "after")
    assert await bodies(owner) == ["after"]


@simulated
async def test_a_disk_that_fills_without_warning_gives_up_its_ballast_for_reading_and_pruning(world):
    a = await world.machine("a", "ann")
    a.free_bytes = 2**30
    sender, owner = await a.client("sender"), await a.client()
    await sender.send("ann", "before")
    await trio.sleep(5)
    assert os.path.exists(a.home.ballast)
    a.free_bytes, a.disk.is_full, a.disk.ballast = 0, True, a.home.ballast
    with pytest.raises(DiskFull):
        await sender.send("ann", "during")
    (mail,) = await owner.receive()
    await owner.ack(mail)
    assert (await owner.call("prune", older_than=0))["pruned"] == 1
    assert not os.path.exists(a.home.ballast)


@simulated
async def test_a_write_that_finds_no_room_stores_nothing_and_the_daemon_serves_on(world):
    a = await world.machine("a", "ann")
    sender, owner = await a.client("sender"), await a.client()
    await sender.send("ann", "before")
    a.disk.is_full = True
    with pytest.raises(DiskFull, match="nothing was stored"):
        await sender.send("ann", "during")
    assert [mail.body for mail in await owner.receive()] == ["before"]
    a.disk.is_full = False
    await sender.send("ann", "after")
    a.kill(power_cut=True)
    await a.start()
    assert await bodies(owner) == ["before", "after"]


@simulated
async def test_a_peers_mail_waits_while_the_disk_is_full_and_then_comes_in_order(world):
    a, b = await world.team()
    sender, ben = await a.client("sender"), await b.client()
    free, b.free_bytes = b.free_bytes, 0
    sent = [await sender.send("ben@b", body) for body in "123"]
    assert "its disk is full" in (await sender.status(sent[0])).recipients[0].reason
    b.free_bytes = free
    await trio.sleep(6)
    assert await bodies(ben) == list("123")
    assert await state(sender, sent[-1]) == "filed"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("then", ["nothing", "kill", "power cut"])
@simulated
async def test_after_a_failed_sync_the_outcome_is_unknown_and_a_repeat_with_the_key_stores_one_copy(world, then, seed):
    a = await world.machine("a", "ann")
    sender, owner = await a.client("sender"), await a.client()
    await sender.send("ann", "before")
    a.disk.failing_syncs = 1
    with pytest.raises(OutcomeUnknown, match="may or may not be stored"):
        await sender.send("ann", "in doubt", key="k")
    if then != "nothing":
        a.kill(power_cut=then == "power cut")
        await a.start()
    await sender.send("ann", "in doubt", key="k")
    a.kill(power_cut=True)
    await a.start()
    assert await bodies(owner) == ["before", "in doubt"]


@pytest.mark.parametrize("damage", ["header", "truncated", "schema", "mailboxes"])
@simulated
async def test_a_corrupt_store_is_reported_at_the_start_and_left_as_it_is(world, damage):
    a = await stopped_with_mail(world)
    content = bytearray(files_of(a)[0])
    if damage == "truncated":
        del content[3 * _PAGE :]
    else:
        with closing(apsw.Connection(a.home.store)) as store:
            ((boxes,),) = store.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'boxes'")
        start = {"header": 0, "schema": 100, "mailboxes": (boxes - 1) * _PAGE}[damage]
        content[start : start + 64] = b"\xff" * 64
    Path(a.home.store).write_bytes(content)
    with pytest.raises(StoreUnusable, match=r"is corrupt .*mailbox restore"):
        await a.start()
    assert files_of(a) == [content, b""]


@simulated
async def test_corruption_met_while_running_is_reported_and_nothing_more_is_written(world):
    a = await stopped_with_mail(world)
    content = bytearray(files_of(a)[0])
    start = content.index(b"precious 50 ") // _PAGE * _PAGE
    content[start : start + _PAGE] = b"\xff" * _PAGE
    Path(a.home.store).write_bytes(content)
    await a.start()
    owner = await a.client()
    with pytest.raises(StoreUnusable, match="is corrupt"):
        await owner.inbox()
    before = files_of(a)
    with pytest.raises(StoreUnusable, match="is corrupt"):
        await owner.send("sender", "more")
    assert len(await owner.inbox(limit=10)) == 10
    await trio.sleep(120)
    await a.stop()
    assert files_of(a) == before and before[0] == content


@simulated
async def test_a_store_from_a_newer_release_is_refused_untouched(world):
    a = await stopped_with_mail(world)
    with closing(apsw.Connection(a.home.store)) as store:
        store.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # as if that release had been killed
        store.pragma("user_version", 99)
    before = files_of(a)
    with pytest.raises(StoreUnusable, match="newer release"):
        await a.start()
    assert files_of(a) == before and before[1]


@simulated
async def test_an_offline_session_can_come_back_and_read_on_a_disk_with_no_room_at_all(world):
    a = await world.machine("a", "ann")
    session = await a.client("api", session="key")
    await (await a.client()).send("api", "waiting")
    session.close()
    await trio.sleep(1)
    a.disk.is_full = True
    assert await bodies(await a.client("api", session="key")) == ["waiting"]
