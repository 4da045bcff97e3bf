import os

import pytest
from hypothesis import HealthCheck, settings

from tests.machines import Machine

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch_environment(tmp_path, monkeypatch):
    """No test can reach a real agent, inbox or setting."""
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "CODEX", "ANTHROPIC", "TMUX", "MAILBOX", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MAILBOX_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("MAILBOX_AUTOSTART", "0")


@pytest.fixture
def make_machine(tmp_path):
    """Makes machines, not yet started, and ends their daemons after the test."""
    made = []

    def make(name, owner, **config):
        made.append(Machine(tmp_path / f"{name}.{len(made)}", name, owner, **config))
        return made[-1]

    yield make
    for machine in made:
        machine.close()


@pytest.fixture
def machine(make_machine):
    """Ann's machine `a`, running."""
    return make_machine("a", "ann").start()


@pytest.fixture
def pair(make_machine):
    """Ann's machine `a` and Ben's machine `b`, linked."""
    a, b = make_machine("a", "ann").start(), make_machine("b", "ben").start()
    b.join(a)
    return a, b
