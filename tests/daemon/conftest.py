"""Daemons that a whole module shares. Its `SETTINGS`, if it has any, are their config.toml."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from tests.daemon.desks import Desk
from tests.machines import Machine, scratch_environment


@pytest.fixture(scope="module")
def team(request, tmp_path_factory):
    """Gives a shared machine by its name, starting it on first use."""
    folder, started = tmp_path_factory.mktemp("team"), {}

    def get(name, owner):
        if name not in started:
            started[name] = Machine(folder / name, name, owner, **getattr(request.module, "SETTINGS", {}))
            with mock.patch.dict(os.environ, scratch_environment(folder), clear=True):
                started[name].start()
                if name != "a":
                    started[name].join(started["a"])
        return started[name]

    yield get
    for machine in started.values():
        machine.close()
    for machine in started.values():
        assert "Traceback" not in machine.log(), machine.log()


@pytest.fixture
def solo(team):
    """Ann's machine `a`, for a test that needs no other."""
    desk = Desk(team("a", "ann"))
    yield desk
    desk.clear()


@pytest.fixture
def a(team):
    """Ann's machine, linked to `b`."""
    desk = Desk(team("a", "ann"), [team("b", "ben")])
    yield desk
    desk.clear()


@pytest.fixture
def b(team, a):
    """Ben's machine, linked to `a`."""
    desk = Desk(team("b", "ben"), [a.machine])
    yield desk
    desk.clear()


@pytest.fixture(params=["one machine", "across a link"])
def far(request, a, b):
    """Where the other party is."""
    return a if request.param == "one machine" else b


@pytest.fixture
def meanwhile():
    """Runs a call on another thread, and gives its future."""
    pool = ThreadPoolExecutor(64)
    yield pool.submit
    pool.shutdown(wait=False, cancel_futures=True)
