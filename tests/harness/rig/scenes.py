"""What the real harnesses must do, after `mailbox setup` alone. The scenes share two agents, and run in order."""

import os
import re
import socket
import statistics
import subprocess
import threading
import time
from pathlib import Path

import pytest

from mailbox.client import Draft
from tests.harness.rig.agents import Agent, furnish
from tests.harness.rig.model import Call, Model
from tests.machines import Machine, eventually

HOMES = Path("/var/tmp")
both = pytest.mark.parametrize("agent", ["claude", "codex"], indirect=True)


@pytest.fixture(scope="module")
def model():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through scripts/test-harnesses"
    return Model()


@pytest.fixture(scope="module")
def agents(model):
    """Claude Code on Ann's machine `a`, and Codex on her machine `b`."""
    a, b = (furnish(Machine(HOMES / name, name, "ann"), model).start() for name in "ab")
    b.join(a, me=True)
    for harness, machine in ("claude", a), ("codex", b):
        assert machine.run("setup").returncode == 0
        print(subprocess.check_output([harness, "--version"], env=machine.environment, text=True), end="")
    return {"claude": Agent("claude", a, model), "codex": Agent("codex", b, model)}


@pytest.fixture
def agent(request, agents):
    return agents[request.param]


@pytest.fixture(autouse=True)
def _show_failures(request, model):
    failures = request.session.testsfailed
    yield
    model.plans.clear()
    for agent in model.agents if request.session.testsfailed > failures else ():
        latest = model.seen(agent.harness, "")[-1].text[-2000:]
        stuck = agent.owner.call("attempts", limit=5), agent.owner.call("waiting", limit=3), agent.presence()
        print(re.sub(r"\n+", "\n", agent.screen()), latest, *stuck, agent.machine.log(), sep="\n")


def marker():
    return f"marker-{os.urandom(4).hex()}"


def state(client, message):
    return client.status(message).recipients[0].state


def deliver(agent, to=None):
    """Send mail, and wait until it is read. Returns the first request that held it, and how long that took."""
    body, started = marker(), time.time()
    sent = agent.owner.send(to or agent.address, body)
    request = agent.model.wait_for(agent.harness, body)
    eventually(lambda: state(agent.owner, sent) == "read")
    assert agent.model.seen(agent.harness, body)[-1].text.count(body) == 1
    return request, request.at - started


def hold(agent, then=None):
    """Start a turn in which the model thinks until the event is set, and then answers with `then`."""
    prompt, go_on = marker(), threading.Event()
    agent.plan(lambda request: go_on.wait(30) and then)
    agent.type(prompt)
    agent.model.wait_for(agent.harness, prompt)
    return go_on


def test_claude_code_writes_to_codex_on_another_machine_and_is_woken_by_the_reply(agents, model):
    claude, codex = agents["claude"], agents["codex"]
    claude.machine.wait_for_listing(codex.address)
    question, answer, ids = marker(), marker(), []

    def reply(request):
        ids.append(re.findall(rf"Mail (\w+) from {claude.address}", request.text)[-1])
        time.sleep(1)  # until Claude Code is idle again
        return Call("reply", {"id": ids[0], "body": answer})

    codex.plan(reply)
    claude.plan(lambda request: Call("send", {"to": codex.address, "body": question}))
    before = len(model.seen("codex", ""))
    claude.type("Ask Codex")
    asked, answered = model.wait_for("codex", question), model.wait_for("claude", answer)
    assert asked is model.seen("codex", "")[before]
    eventually(lambda: state(claude.owner, ids[0]) == "replied")
    there, back = claude.owner.thread(ids[0])
    print(f"to Codex {(asked.at - there.timestamp) * 1000:.0f} ms, back {(answered.at - back.timestamp) * 1000:.0f} ms")
    claude.wait_until("idle")
    codex.wait_until("idle")


@both
def test_mail_wakes_an_idle_session(agent):
    times = []
    for _ in range(9):
        time.sleep(0.5)
        times.append(deliver(agent)[1] * 1000)
    print(f"send to model request: median {statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})")


@both
def test_the_harness_is_known_to_check_its_actions(agent, model):
    stranger = Machine(HOMES / f"ben-{agent.harness}", f"ben-{agent.harness}", f"ben-{agent.harness}").start()
    stranger.join(agent.machine)
    sent = stranger.client().send(agent.address, body := marker())
    assert sent.recipients[0].state == "filed"
    model.wait_for(agent.harness, body)
    agent.wait_until("idle")
    stranger.close()


@both
@pytest.mark.parametrize("thinking", [0, 4], ids=["briefly", "for long"])
@pytest.mark.parametrize("then", [Call("shell", {"command": "echo hello"}), None], ids=["tool", "stop"])
def test_mail_in_mid_turn_is_in_the_very_next_request_and_only_once(agent, model, thinking, then):
    go_on = hold(agent, then)
    before = len(model.seen(agent.harness, ""))
    sent = agent.owner.send(agent.address, body := marker())
    time.sleep(thinking)
    assert state(agent.owner, sent) == "filed"
    go_on.set()
    assert model.wait_for(agent.harness, body) is model.seen(agent.harness, "")[before]
    agent.wait_until("idle")
    time.sleep(1)
    assert [request.text.count(body) for request in model.seen(agent.harness, body)] == [1]


@both
def test_mail_wakes_a_session_after_esc(agent):
    go_on = hold(agent)
    agent.press("Escape")
    time.sleep(2)
    go_on.set()
    print(f"{deliver(agent)[1] * 1000:.0f} ms")
    agent.press("C-u")  # Claude Code gives the prompt back


@both
def test_a_half_typed_prompt_is_untouched(agent):
    agent.type(draft := marker(), enter=False)
    deliver(agent)
    assert draft in agent.screen() and not agent.model.seen(agent.harness, draft)
    agent.press("C-u")


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
@pytest.mark.parametrize("key", ["Escape", "Enter"])
def test_mail_approves_no_dialog_and_stays_unread_behind_it(agent, key):
    hold(agent, Call("shell", {"command": "touch approved"})).set()
    agent.wait_until("blocked")
    sent = agent.owner.send(agent.address, body := marker())
    time.sleep(4)
    assert state(agent.owner, sent) == "filed" and not (agent.machine.folder / "shop/approved").exists()
    agent.press(key)
    agent.model.wait_for("claude", body)
    agent.wait_until("idle")


@both
@pytest.mark.parametrize("batch", [60, 1], ids=["one batch", "one by one"])
def test_sixty_messages_at_once_reach_the_model_once_each_and_in_order(agent, batch):
    bodies = [marker() for _ in range(60)]
    for first in range(0, 60, batch):
        agent.owner.send_many([Draft(agent.address, f"{body} {'words ' * 60}") for body in bodies[first:][:batch]])
    agent.model.wait_for(agent.harness, bodies[-1])
    agent.wait_until("idle")
    found = re.findall(r"marker-\w+", agent.model.seen(agent.harness, "")[-1].text)
    assert [each for each in found if each in bodies] == bodies


@both
def test_a_cleared_conversation_takes_over_the_name(agent):
    before, _ = deliver(agent)
    agent.type("/clear")
    time.sleep(2)
    if agent.harness == "codex":  # it announces a conversation with its first turn
        agent.greet()
    agent.plan(lambda request: Call("who", {}))
    after, took = deliver(agent)
    assert after.session != before.session
    assert agent.model.wait_for(agent.harness, f"You are {agent.address}.").session == after.session
    print(f"{took * 1000:.0f} ms")


@both
def test_mail_resumes_a_declared_agents_closed_session(agent):
    before, _ = deliver(agent)
    agent.owner.call("declare", name=f"keeper-{agent.harness}", main=agent.address)
    agent.type("/exit")
    if agent.harness == "codex":  # its server would keep the thread for another minute
        stop = ["codex", "app-server", "daemon", "stop"]
        subprocess.run(stop, env=agent.machine.environment, check=True, capture_output=True)
    eventually(lambda: agent.presence()["door"] == "resume")
    after, took = deliver(agent, f"keeper-{agent.harness}")
    assert after.session == before.session
    eventually(lambda: not agent.presence()["online"])
    attempt = eventually(lambda: [a for a in agent.owner.call("attempts")["attempts"] if a["door"] == "resume"])
    assert [each["failure"] for each in attempt] == [None]
    print(f"{took * 1000:.0f} ms")


@both
def test_mail_wakes_an_agents_session_that_its_user_has_reopened_and_not_typed_in(agent):
    session = agent.model.seen(agent.harness, "")[-1].session
    agent.launch({"claude": "--resume", "codex": "resume"}[agent.harness] + f" {session}")
    agent.wait_for_screen("Mail has come")
    time.sleep(2)
    after, took = deliver(agent, f"keeper-{agent.harness}")
    assert after.session == session and agent.presence()["door"] == agent.harness
    print(f"{took * 1000:.0f} ms")


def test_the_tmux_door_waits_for_an_empty_composer(model):
    machine = furnish(Machine(HOMES / "c", "c", "ann", tmux=True, retry_first=0.2, retry_last=0.5), model).start()
    assert machine.run("setup").returncode == 0
    agent = Agent("codex", machine, model, "--no-daemon")
    assert agent.presence()["door"] == "tmux"
    print(f"{deliver(agent)[1] * 1000:.0f} ms")
    agent.type(draft := marker(), enter=False)
    agent.owner.send(agent.address, body := marker())
    eventually(lambda: any("composer" in stuck["reason"] for stuck in agent.owner.call("waiting")["stuck"]))
    assert draft in agent.screen()
    agent.press("C-u")
    assert draft not in model.wait_for("codex", body).text
