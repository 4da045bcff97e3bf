from dataclasses import dataclass
from functools import partial

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from actors import Actor, ActorDied, Escalated, Keyed, Ref, Reply, Supervisor, run_actor


@dataclass
class Do:
    """Has the actor run a function of itself."""

    action: object
    reply: Reply | None = None


class Probe(Actor):
    def __init__(self, journal, key=None):
        self.journal = journal
        self.key = key

    async def start(self):
        self.journal.append(("start", trio.current_time()))

    async def catch_up(self):
        self.journal.append("catch up")

    async def handle(self, messages):
        if plain := [message for message in messages if not isinstance(message, Do)]:
            self.journal.append(plain)
        for message in messages:
            if isinstance(message, Do):
                result = message.action(self)
                if hasattr(result, "__await__"):
                    result = await result
                if message.reply is not None:
                    message.reply.send(result)

    def stop(self):
        self.journal.append(("stop", trio.current_time()))


def crash(_):
    raise RuntimeError("planted")


def ask(ref, action):
    return ref.ask(lambda reply: Do(action, reply))


def times(journal, event):
    return [entry[1] for entry in journal if isinstance(entry, tuple) and entry[0] == event]


@pytest.fixture
def journal():
    return []


@pytest.fixture
def supervisor():
    return Supervisor(first_delay=1, last_delay=4, max_restarts=5, window=100)


@pytest.fixture
async def ref(nursery, journal, supervisor):
    ref = Ref("probe", capacity=4)
    nursery.start_soon(supervisor.keep, "probe", partial(run_actor, ref, partial(Probe, journal)))
    await wait_all_tasks_blocked()
    return ref


@pytest.fixture
async def family(nursery, journal, supervisor):
    family = Keyed("probes", partial(Probe, journal), supervisor, idle_after=10)
    nursery.start_soon(supervisor.keep, "family", family.run)
    await wait_all_tasks_blocked()
    return family


async def test_messages_that_are_ready_come_as_one_batch_in_order(autojump_clock, ref, journal):
    for number in range(3):
        await ref.tell(number)
    await wait_all_tasks_blocked()
    assert journal[1:] == [[0, 1, 2]]


async def test_an_ask_gets_its_answer_or_the_actors_error(autojump_clock, ref):
    assert await ask(ref, lambda actor: 6 * 7) == 42
    with pytest.raises(KeyError):
        await ref.ask(lambda reply: Do(lambda actor: reply.fail(KeyError())))


async def test_a_tell_waits_while_the_channel_is_full(autojump_clock, ref):
    await ref.tell(Do(lambda actor: trio.sleep(5)))
    await wait_all_tasks_blocked()
    for number in range(4):
        await ref.tell(number)
    assert trio.current_time() == 0
    await ref.tell(4)
    assert trio.current_time() == 5


async def test_a_post_never_waits_and_a_missed_one_makes_the_actor_catch_up_once(autojump_clock, ref, journal):
    await ref.tell(Do(lambda actor: trio.sleep(5)))
    await wait_all_tasks_blocked()
    for number in range(10):
        ref.post(number)
    assert trio.current_time() == 0
    await trio.sleep(6)
    assert journal.count("catch up") == 1
    assert [number for entry in journal if isinstance(entry, list) for number in entry] == [0, 1, 2, 3]


async def test_timers_fire_in_order_and_can_be_replaced_or_cancelled(autojump_clock, ref, journal):
    def arm(actor):
        actor.timers.set("late", 3, "late")
        actor.timers.set("moved", 1, "never")
        actor.timers.set("moved", 2, "moved")
        actor.timers.set("cancelled", 1, "never")
        actor.timers.cancel("cancelled")

    await ask(ref, arm)
    await trio.sleep(1.5)
    assert journal[1:] == []
    await trio.sleep(2)
    assert journal[1:] == [["moved"], ["late"]]


async def test_a_crash_fails_asks_whether_kept_or_still_queued(autojump_clock, ref):
    kept = await ref.request(lambda reply: "kept for later")
    await ref.tell(Do(lambda actor: trio.sleep(1)))
    await ref.tell(Do(crash))
    await wait_all_tasks_blocked()
    queued = await ref.request(lambda reply: Do(lambda actor: "too late", reply))
    for reply in (kept, queued):
        with pytest.raises(ActorDied):
            await reply.wait()


async def test_the_message_that_crashed_an_actor_is_not_replayed(autojump_clock, ref, journal, supervisor):
    await ref.tell(Do(crash))
    await trio.sleep(50)
    assert await ask(ref, lambda actor: "alive") == "alive"
    assert supervisor.restarts == {"probe": 1}


async def test_a_childs_failure_crashes_its_actor(autojump_clock, ref, supervisor):
    async def fail():
        crash(None)

    await ask(ref, lambda actor: actor.tasks.start_soon(fail))
    await trio.sleep(2)
    assert supervisor.restarts == {"probe": 1}


async def test_restarts_back_off_and_then_escalate(autojump_clock, supervisor):
    starts = []

    async def child():
        starts.append(trio.current_time())
        crash(None)

    with pytest.raises(Escalated) as caught:
        await supervisor.keep("child", child)
    assert starts == [0, 1, 3, 7, 11, 15]
    assert str(caught.value.__cause__) == "planted"


async def test_rare_crashes_never_escalate(autojump_clock, ref, supervisor):
    for _ in range(20):
        await ref.tell(Do(crash))
        await trio.sleep(101)
    assert supervisor.restarts == {"probe": 20}


async def test_a_sibling_outlives_restarts_but_not_escalation(autojump_clock, supervisor, journal):
    async def failing():
        crash(None)

    with pytest.RaisesGroup(Escalated):
        await supervisor.run({"steady": partial(run_actor, Ref("steady"), partial(Probe, journal)), "failing": failing})
    assert journal == [("start", 0), ("stop", 15)]


async def test_an_ask_of_a_closed_ref_fails(autojump_clock):
    ref = Ref("gone")
    waiting = await ref.request(lambda reply: "never read")
    ref.close()
    with pytest.raises(ActorDied):
        await waiting.wait()
    with pytest.raises(ActorDied):
        await ask(ref, lambda actor: None)


async def test_the_actor_can_see_that_an_ask_was_given_up(autojump_clock, ref):
    replies = []
    with trio.move_on_after(1):
        await ref.ask(lambda reply: Do(lambda actor: replies.append(reply)))
    assert replies[0].done


async def test_a_reply_can_interrupt_another_wait(autojump_clock, ref):
    reply = await ref.request(lambda reply: Do(lambda actor: trio.sleep(3), reply))
    with trio.CancelScope() as scope:
        reply.interrupts(scope)
        await trio.sleep_forever()
    assert (trio.current_time(), reply.result()) == (3, None)


async def test_a_keyed_actor_starts_on_demand_stops_when_idle_and_starts_again(autojump_clock, family, journal):
    assert await ask(family["x"], lambda actor: actor.key) == "x"
    await trio.sleep(20)
    assert not family.active
    family.post_if_active("x", "ignored")
    assert await ask(family["x"], lambda actor: actor.key) == "x"
    assert journal == [("start", 0), ("stop", 10), ("start", 20)]


async def test_a_keyed_actor_with_a_timer_is_not_idle(autojump_clock, family, journal):
    await ask(family["x"], lambda actor: actor.timers.set("far", 100, "far"))
    await trio.sleep(200)
    assert ["far"] in journal
    assert times(journal, "stop") == [110]


async def test_no_message_is_lost_at_the_moment_that_an_idle_actor_stops(autojump_clock, family, journal):
    for number in range(50):
        family["x"].post(number)
        await trio.sleep(10)
    await trio.sleep(1)
    assert [number for entry in journal if isinstance(entry, list) for number in entry] == list(range(50))


async def test_a_member_that_escalates_restarts_its_whole_family(autojump_clock, family, journal, supervisor):
    await ask(family["steady"], lambda actor: actor.timers.set("stay", 1000, "stay"))
    for _ in range(6):
        with pytest.raises(ActorDied):
            await ask(family["failing"], crash)
    await trio.sleep(2)
    assert supervisor.restarts == {"probes": 5, "family": 1}
    assert await ask(family["steady"], lambda actor: bool(actor.timers)) is False
