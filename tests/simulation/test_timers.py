"""Each timer at its default, on the mock clock."""

from functools import partial
from itertools import pairwise

import pytest
import trio

from mailbox.errors import Refused
from tests.simulation.steps import DAY, HOUR, SLOW_PULSE, Door, bodies, changes_at, is_verdict, names, state
from tests.simulation.world import simulated


async def behind_a_door(world, mood):
    a = await world.machine("a", "ann")
    await a.open_door("hook", door := Door(mood))
    sender = await a.client("sender")
    return a, door, sender, await sender.send("hook", "work")


async def offline_session(machine, sender):
    await machine.call("open", names=["api"], session="key")
    return await sender.send("api", "for the session")


@simulated
async def test_a_lease_hides_mail_for_90_seconds(world):
    a = await world.machine("a", "ann")
    first, second = await a.client("reader"), await a.client("reader")
    await first.send("reader", "hello")
    await first.receive(lease=first.welcome["lease"])
    first.close()
    leased_at = trio.current_time()
    assert [mail.body for mail in await second.receive(wait=HOUR)] == ["hello"]
    assert trio.current_time() - leased_at == pytest.approx(90, abs=0.01)


@simulated
async def test_a_failing_door_is_retried_after_2_seconds_doubling_to_300(world):
    _, door, _, _ = await behind_a_door(world, "fails")
    await trio.sleep(1200)
    gaps = [later - earlier for earlier, later in pairwise(door.times)]
    assert gaps == pytest.approx([2, 4, 8, 16, 32, 64, 128, 256, 300, 300], abs=0.01)


@simulated
async def test_a_restart_neither_hurries_nor_forgets_a_retry(world):
    a, door, _, _ = await behind_a_door(world, "fails")
    await trio.sleep(70)
    a.kill(power_cut=True)
    await a.start()
    await trio.sleep(70)
    assert [time - door.times[0] for time in door.times] == pytest.approx([0, 2, 6, 14, 30, 62, 126], abs=0.01)


@simulated
async def test_a_wake_expires_at_its_first_failure_after_an_hour_and_the_mail_stays(world):
    a, door, sender, sent = await behind_a_door(world, "fails")
    await trio.sleep(DAY)
    assert door.times[-2] - door.times[0] < HOUR <= door.times[-1] - door.times[0]
    (copy,) = (await sender.status(sent)).recipients
    assert copy.state == "filed" and "expired" in copy.reason
    assert [(each["id"], each["attempts"]) for each in (await a.call("expired"))["stuck"]] == [
        (sent.id, len(door.times))
    ]


@simulated
async def test_a_wake_gets_8_attempts_however_long_the_daemon_was_down(world):
    a, door, _, _ = await behind_a_door(world, "fails")
    await trio.sleep(1)
    await a.stop()
    await trio.sleep(2 * HOUR)
    await a.start()
    await trio.sleep(DAY)
    assert len(door.times) == 8


@pytest.mark.parametrize("cause", ["new mail", "the door's return"])
@simulated
async def test_an_expired_wake_is_armed_again_by(world, cause):
    a, door, sender, sent = await behind_a_door(world, "fails")
    await trio.sleep(2 * HOUR)
    door.mood = "takes"
    await trio.sleep(DAY)
    assert await state(sender, sent) == "filed"
    await (sender.send("hook", "more") if cause == "new mail" else a.open_door("hook", door))
    await trio.sleep(1)
    assert await state(sender, sent) == "read"
    assert (await a.call("expired"))["stuck"] == []


@simulated
async def test_a_door_that_hangs_is_ended_after_150_seconds(world):
    a, door, sender, sent = await behind_a_door(world, "hangs")
    await trio.sleep(151)
    (stuck,) = (await a.call("waiting"))["stuck"]
    assert "handover (150 s)" in stuck["reason"]
    door.mood = "takes"
    await changes_at(door.times[0] + 152, partial(state, sender, sent), "filed", "read", margin=0.1)


@simulated
async def test_held_mail_is_dropped_after_7_days(world):
    a, b = await world.team(**SLOW_PULSE)
    await b.call("policy", rule="hold")
    sender = await a.client("sender")
    sent = await sender.send("ben@b", "may I?")
    await changes_at(trio.current_time() + 7 * DAY, partial(state, sender, sent), "held", "dropped")
    (notice,) = await bodies(sender)
    assert notice.startswith("Not delivered:") and "did not approve it in time" in notice


@simulated
async def test_a_session_is_forgotten_after_24_hours_offline(world):
    a = await world.machine("a", "ann")
    sender, session = await a.client("sender"), await a.client("api", session="key")
    sent = await sender.send("api", "hello")
    await trio.sleep(3 * DAY)
    session.close()
    await changes_at(trio.current_time() + DAY, partial(state, sender, sent), "filed", "dropped")
    assert "api@a" not in await names(a)
    (notice,) = await bodies(sender)
    assert "forgotten" in notice


@simulated
async def test_no_session_is_forgotten_within_6_hours_of_a_start(world):
    a = await world.machine("a", "ann")
    sender = await a.client("sender")
    sent = await offline_session(a, sender)
    await a.stop()
    await trio.sleep(3 * DAY)
    await a.start()
    await changes_at(trio.current_time() + 6 * HOUR, partial(state, sender, sent), "filed", "dropped")


@simulated
async def test_no_session_is_forgotten_within_6_hours_of_waking_from_sleep(world):
    a = await world.machine("a", "ann")
    sender = await a.client("sender")
    sent = await offline_session(a, sender)
    await trio.sleep(10 * HOUR)
    a.skew += 3 * DAY
    await trio.sleep(6 * HOUR - 1)
    assert await state(sender, sent) == "filed"
    await trio.sleep(HOUR + 2)  # a machine with no team looks at its clock once an hour
    assert await state(sender, sent) == "dropped"


@simulated
async def test_mail_for_a_machine_that_is_offline_for_30_days_comes_back(world):
    a, b = await world.team(**SLOW_PULSE)
    sender = await a.client("sender")
    crossed = await sender.send("ben@b", "crossed")
    await b.stop()
    gone_at = trio.current_time()
    await trio.sleep(DAY)
    queued = await sender.send("ben@b", "never left")
    await changes_at(gone_at + 30 * DAY, partial(state, sender, queued), "queued", "dropped")
    leads = {notice.reply_to: notice.body.partition(":")[0] for notice in await sender.inbox()}
    assert leads == {crossed.id: "Not confirmed", queued.id: "Not delivered"}


@simulated
async def test_a_key_is_remembered_for_7_days(world):
    a = await world.machine("a", "ann")
    sender = await a.client("sender")
    first = await sender.send("ann", "report", key="weekly")

    async def is_the_first():
        return (await sender.send("ann", "report", key="weekly")).id == first.id

    await changes_at(trio.current_time() + 7 * DAY, is_the_first, True, False)


@simulated
async def test_an_invite_lasts_a_day(world):
    a, b, c = [await world.machine(person[0], person) for person in ("ann", "ben", "cat")]
    early, late = await a.call("invite"), await a.call("invite")
    await trio.sleep(DAY - 10)
    assert (await b.call("join", code=early["code"]))["inviter"] == "a"
    await trio.sleep(11)
    with pytest.raises(Refused, match="expired"):
        await c.call("join", code=late["code"])


@simulated
async def test_a_send_waits_5_seconds_for_a_verdict(world):
    a, b = await world.team()
    sender = await a.client("sender")
    world.network.hold(b, a, is_verdict)
    started = trio.current_time()
    assert (await sender.send("ben@b", "hello")).recipients[0].state == "queued"
    assert trio.current_time() - started == pytest.approx(5, abs=0.01)


@simulated
async def test_a_half_open_link_is_dead_after_3_missed_heartbeats_and_its_mail_goes_on_the_next(world):
    a, b = await world.team()
    sender = await a.client("sender")
    await trio.sleep(60)
    last_heard = max(carrier.heard_at for carrier in world.network.between(a, b))
    world.network.part(a, b)
    sent = await sender.send("ben@b", "into the void")
    await changes_at(last_heard + 17.6, partial(a.sees, b), True, False, margin=2.7)
    assert "nothing was heard for 15 s" in (await a.team())["b"]["last_error"]
    world.network.mend(a, b)
    await trio.sleep(21)
    assert await state(sender, sent) == "filed"


@simulated
async def test_an_offline_machine_costs_one_redial_timer_however_much_mail_waits(world):
    a, b = await world.team()
    sender = await a.client("sender")
    await b.stop()
    await trio.sleep(60)
    world.network.dials.clear()
    for number in range(20):
        await sender.send("ben@b", str(number))
        await trio.sleep(10)
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(world.network.dials)]
    assert 7.5 <= min(gaps) < max(gaps) <= 15.1


@simulated
async def test_a_machine_redials_within_a_heartbeat_of_waking_from_sleep(world):
    a, b = await world.team()
    sender = await a.client("sender")
    await trio.sleep(60)
    world.network.silence(a, b)
    a.skew += 8 * HOUR
    woke_at = trio.current_time()
    await sender.send("ben@b", "good morning", until="filed", timeout=60)
    assert trio.current_time() - woke_at < 5.2  # missed heartbeats would take at least 10 s
