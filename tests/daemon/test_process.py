"""The daemon as a process: starting, stopping, and coming back from SIGKILL."""

import signal
import stat

import psutil
import pytest

from mailbox.client import BadInput, Client, Draft, NoDaemon
from tests.daemon.desks import bodies, edit_store, port_of, take
from tests.daemon.test_mail import AWKWARD
from tests.machines import Machine, eventually


def test_a_home_is_private_and_has_one_daemon(solo):
    second = solo.machine.run("run")
    assert second.returncode == 1 and str(solo.machine.process.pid).encode() in second.stderr
    alice = solo.open("alice")
    alice.show(alice.send(alice.address, "still served", files=[("f", b"x")]))
    assert stat.S_IMODE(solo.home.stat().st_mode) == 0o700
    loose = [path.name for path in solo.home.rglob("*") if path.stat().st_mode & 0o077]
    assert loose == ["config.toml"]


def test_each_way_of_stopping_is_clean_whatever_is_in_flight(machine, meanwhile, tmp_path):
    port, pid_file = port_of(machine), tmp_path / "pid"
    machine.call("open", names=["hung"], command={"line": "echo $$ > pid; exec sleep 600", "directory": str(tmp_path)})
    machine.client().send("hung", "x")
    for how in (signal.SIGTERM, signal.SIGINT, "request"):
        door = int(eventually(lambda: pid_file.exists() and pid_file.read_text()))
        waiting = meanwhile(machine.client(reconnect=0).receive, wait=None)
        if how == "request":
            machine.call("stop")
            assert machine.process.wait(30) == 0
        else:
            assert machine.stop(how) == 0
        assert isinstance(waiting.exception(30), NoDaemon)
        assert not psutil.pid_exists(door) and not (machine.home / "mailbox.sock").exists()
        pid_file.unlink()
        machine.start()
    assert port_of(machine) == port and "Traceback" not in machine.log()
    machine.stop()


def test_mail_keys_and_order_survive_sigkill(machine):
    alice, bob = machine.client("alice"), machine.client("bob")
    sent = alice.send_many(Draft("bob", body, key=f"k{body}") for body in AWKWARD)
    bob.ack(bob.receive()[0])
    machine.kill()
    machine.start()
    assert alice.send("bob", AWKWARD[0], key=f"k{AWKWARD[0]}").id == sent[0].id
    with pytest.raises(BadInput, match="other content"):
        alice.send("bob", "another body", key=f"k{AWKWARD[0]}")
    assert bodies(bob.receive()) == AWKWARD[1:]


def test_twenty_thousand_messages_cross_once_and_in_order_through_sigkills(pair, meanwhile):
    a, b = pair
    alice, bob, count = a.client("alice", reconnect=60), b.client("bob", reconnect=60), 20_000
    a.wait_for_listing("bob@b")
    accepted, kills = [], []

    def send():
        for start in range(0, count, 100):
            eventually(lambda: start < 3000 * (len(kills) + 1), timeout=60)  # noqa: B023  (traffic outlasts the kills)
            accepted.extend(alice.send_many(Draft("bob", str(number)) for number in range(start, start + 100)))

    sending = meanwhile(send)
    for turn, victim in enumerate(pair * 3):
        eventually(lambda: len(accepted) >= 3000 * turn + 1000 or sending.done())  # noqa: B023
        victim.kill()
        victim.start()
        eventually(lambda: a.sees(b))
        kills.append(victim)
    sending.result()
    assert [(mail.id, mail.body) for mail in take(bob, count)] == [(s.id, str(n)) for n, s in enumerate(accepted)]
    eventually(lambda: alice.status(accepted[-1]).recipients[0].state == "read")
    assert bob.inbox() == alice.inbox() == [] and a.call("waiting")["stuck"] == []
    assert edit_store(a, "SELECT count(*) FROM messages") == [(count,)]


def test_a_long_home_and_a_config_with_a_byte_order_mark_and_crlf_work(tmp_path):
    machine = Machine(tmp_path / ("é" * 50) / ("x" * 100), "a", "ann")
    (machine.home / "config.toml").write_bytes(b'\xef\xbb\xbfmax_body = 5\r\nnotify = ""\r\n')
    try:
        with Client(home=machine.start().home) as owner, pytest.raises(BadInput, match=r"max_body\) is 5"):
            owner.send("ann", "six...")
    finally:
        machine.close()


def test_a_store_from_a_newer_release_is_refused_untouched(machine):
    machine.stop()
    edit_store(machine, "PRAGMA user_version = 1000")
    before = (machine.home / "mailbox.db").read_bytes()
    result = machine.run("run")
    assert result.returncode == 1 and b"newer release" in result.stderr
    assert (machine.home / "mailbox.db").read_bytes() == before
