"""Attachments."""

import random
from pathlib import Path

import pytest

from mailbox.client import BadInput, Draft
from tests.daemon.desks import edit_store, roster, take, take_one


def contents(mail):
    return [Path(file.path).read_bytes() for file in mail.files]


def test_any_bytes_arrive_whole(a, far, tmp_path):
    alice, bob = a.open("alice"), far.open("bob")
    (tmp_path / "all.bin").write_bytes(bytes(range(256)))
    alice.send(bob.address, "see", files=[tmp_path / "all.bin", ("empty", b"")])
    mail = take_one(bob)
    assert [(file.name, file.size) for file in mail.files] == [("all.bin", 256), ("empty", 0)]
    assert contents(mail) == [bytes(range(256)), b""]


def test_hostile_and_repeated_names_land_under_the_home_and_cannot_be_run(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    names = ["../../x", "/etc/x", "..", ".content", "twice", "twice", "-rf", "a\0b\n", "é" * 256, ""]
    files = [(name, f"#!/bin/sh\n{index}".encode()) for index, name in enumerate(names)]
    alice.send(bob.address, "x", files=files)
    mail = take_one(bob)
    assert contents(mail) == [data for _, data in files]
    for file in mail.files:
        path = Path(file.path).resolve()
        assert path.is_relative_to(far.home.resolve()) and not path.stat().st_mode & 0o177


def test_files_keep_their_places_in_a_burst_and_are_stored_once(a, far):
    alice, bob = a.open("alice"), far.open("bob")
    shared = f"shared by {alice.address}".encode()
    attached = [[], [("s", shared)], [("s", shared)], [("o", b"other"), ("t", shared)], []] * 3
    alice.send_many(Draft(bob.address, "x", files=files) for files in attached)
    assert [contents(mail) for mail in take(bob, 15)] == [[data for _, data in files] for files in attached]
    assert edit_store(far, f"SELECT count(*) FROM blobs WHERE data = x'{shared.hex()}'") == [(1,)]


def test_a_readers_copy_that_was_deleted_is_written_again(solo):
    alice = solo.open("alice")
    sent = alice.send(alice.address, "x", files=[("notes", b"kept")])
    Path(alice.show(sent).files[0].path).unlink()
    assert contents(alice.show(sent)) == [b"kept"]


def test_a_reader_that_edits_its_copy_changes_nobody_elses(solo):
    alice, bob = solo.open("alice"), solo.open("bob")
    path = Path(alice.show(alice.send(alice.address, "x", files=[("flag", b"debug=0")])).files[0].path)
    path.chmod(0o600)
    path.write_bytes(b"debug=1")
    alice.send(bob.address, "x", files=[("flag", b"debug=0")])
    assert contents(take_one(bob)) == [b"debug=0"]


def test_the_largest_file_crosses_a_link(a, b):
    alice, bob, data = a.open("alice"), b.open("bob"), random.Random(0).randbytes(16 * 2**20)
    alice.send(bob.address, "x", files=[("large", data)])
    assert contents(take_one(bob)) == [data]
    assert "lost the link" not in a.machine.log() and roster(a)["b"]["online"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [([("f", b"")] * 11, "limit is 10"), ([("f", bytes(2**23 + 1))] * 2, "16 MiB"), (["missing.txt"], "missing.txt")],
    ids=["many", "large", "missing"],
)
def test_files_past_a_limit_send_nothing(solo, files, cause):
    alice = solo.open("alice")
    with pytest.raises(BadInput, match=cause):
        alice.send(alice.address, "x", files=files)
    assert alice.log() == []
