"""Attachments. Their bytes live in the store, once each; readers get a copy under the home."""

import os
import shutil
from collections.abc import Mapping, Sequence

from blake3 import blake3

from mailbox.model.mail import Attachment, safe_file_name
from mailbox.store.db import Db


def digest(data: bytes | bytearray) -> str:
    return blake3(data).hexdigest()


def attach(db: Db, message: int, files: Sequence[Attachment], contents: Mapping[str, bytes]) -> None:
    for file in files:
        db.sql.write_aside("INSERT OR IGNORE INTO attachments VALUES (?, ?)", message, file.hash)
        if not db.sql.aside("SELECT 1 FROM blobs WHERE hash = ?", file.hash):
            db.sql.write_aside("INSERT INTO blobs VALUES (?, ?)", file.hash, contents[file.hash])


def content(db: Db, hash: str) -> bytes:
    return bytes(db.sql.aside("SELECT data FROM blobs WHERE hash = ?", hash)[0][0])


def path(db: Db, file: Attachment) -> str | None:
    """The reader's copy, written now if it is missing. None if the disk has no room for it."""
    folder = os.path.join(db.live.home.files, file.hash)
    target, shared = os.path.join(folder, safe_file_name(file.name)), os.path.join(folder, ".content")
    if _holds(target, file):
        return target
    try:
        os.makedirs(db.live.home.files, 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
        if not _holds(shared, file):
            _remove(shared)
            with open(shared, "xb", opener=lambda name, flags: os.open(name, flags, 0o400)) as output:
                output.write(content(db, file.hash))
        _remove(target)
        os.link(shared, target)
    except OSError:
        return None
    return target


def detach(db: Db, message: int) -> None:
    """Let go of a pruned message's files."""
    for (hash,) in db.sql.write("DELETE FROM attachments WHERE message = ? RETURNING hash", message):
        if not db.sql.rows("SELECT 1 FROM attachments WHERE hash = ? LIMIT 1", hash):
            db.sql.write("DELETE FROM blobs WHERE hash = ?", hash)
            shutil.rmtree(os.path.join(db.live.home.files, hash), ignore_errors=True)  # only ever a copy


def _holds(name: str, file: Attachment) -> bool:
    """A reader may have changed its copy, or a power cut cut it short."""
    try:
        with open(name, "rb") as copy:
            return digest(copy.read(file.size + 1)) == file.hash
    except OSError:
        return False


def _remove(name: str) -> None:
    if os.path.lexists(name):
        os.unlink(name)
