import json
import subprocess

from tests.machines import eventually


def faults(machine):
    """Each faulty check, with what it says and its cure."""
    result = machine.run("doctor", "--json", environment={"PATH": "/nowhere"})  # so no real harness is found
    found = [finding for finding in map(json.loads, result.stdout.splitlines()) if not finding["ok"]]
    assert (result.returncode, result.stderr) == (int(bool(found)), b"")
    return {finding["check"]: (finding["detail"], finding["cure"]) for finding in found}


def test_doctor_passes_a_sound_team_and_names_a_peer_that_is_unreachable(pair):
    a, b = pair
    assert faults(a) == {}
    b.kill()
    eventually(lambda: not a.sees(b))
    ((check, (detail, cure)),) = faults(a).items()
    assert (check, "b is unreachable" in detail, "mailbox remove b" in cure) == ("link", True, True)


def test_doctor_names_a_loose_mode_and_its_cure_works(machine):
    (machine.home / "identity.pem").chmod(0o644)
    ((detail, cure),) = faults(machine).values()
    assert "identity.pem has mode 0644" in detail
    subprocess.run(cure, shell=True, check=True)
    assert faults(machine) == {}


def test_doctor_names_each_fault_with_no_daemon_and_repairs_nothing(machine):
    machine.client("bob").send("bob", "x" * 100_000)
    machine.stop()
    store = machine.home / "mailbox.db"
    damaged = store.read_bytes()[:8192].ljust(store.stat().st_size, b"\xff")
    store.write_bytes(damaged)
    machine.configure(hartbeat=1)
    found = faults(machine)
    assert set(found) == {"daemon", "store", "config"}
    assert "no daemon" in found["daemon"][0]
    assert "hartbeat" in found["config"][0]
    assert "mailbox restore" in found["store"][1]
    assert store.read_bytes() == damaged


def test_doctor_names_a_full_disk(unstarted):
    unstarted.configure(min_free_bytes=2**60)
    assert "prune" in faults(unstarted)["space"][1]


def test_doctor_names_a_missing_hook(machine):
    settings = machine.folder / ".claude" / "settings.json"
    settings.parent.mkdir()
    machine.json("setup")
    assert faults(machine) == {}
    edited = json.loads(settings.read_text())
    del edited["hooks"]["Stop"]
    settings.write_text(json.dumps(edited))
    detail, cure = faults(machine)["agents"]
    assert ("hook is missing" in detail, "mailbox setup" in cure) == (True, True)


def test_a_daemon_whose_socket_was_deleted_is_not_taken_for_none(machine):
    (machine.home / "mailbox.sock").unlink()
    result = machine.run("doctor")
    assert (result.returncode, b"mailbox.sock is missing" in result.stdout) == (1, True)
