"""A disk that knows what has been synced, as an APSW VFS.

SQLite works on real files. Beside each is an image of what a sync has made durable, and a list of the writes since.
Once the disk is frozen those stay as they are, whatever the dying daemon goes on to do, and `thaw` puts them back.
"""

import itertools
from pathlib import Path

import apsw

_SECTOR = 512
_numbers = itertools.count()


class _Image:
    def __init__(self, path):
        self.durable = bytearray(path.read_bytes() if path.exists() else b"")
        self.unsynced = []  # (offset, data), where no data means a truncation

    def with_writes(self, writes, content):
        for offset, data in writes:
            content.extend(bytes(max(0, offset - len(content))))
            content[offset : None if data is None else offset + len(data)] = data or b""
        return content

    def sync(self, writes):
        self.with_writes(writes, self.durable)
        self.unsynced = []


class Disk(apsw.VFS):
    def __init__(self, store, random):
        self.name = f"simulated-{next(_numbers)}"
        super().__init__(self.name, "")
        self.is_full = False  # even overwriting fails, as it does where files are copied on write
        self.ballast = None  # the path of a file whose removal makes room
        self.failing_syncs = 0
        self._store = Path(store)
        self._random = random
        self._images = {}
        self._is_frozen = False
        self._fuse = None

    def after(self, operations, action):
        """Call `action` in the midst of SQLite's work: just before a write or sync, once that many have passed."""
        self._fuse = [operations, action]

    def calm(self):
        self.failing_syncs, self._fuse = 0, None

    def freeze(self):
        self._is_frozen, self._fuse = True, None

    def lose_unsynced(self):
        """As a power cut does: all of them, or only some, and those perhaps in part."""
        kept = self._random.choice([0, 0, 0.5, 0.95])
        for image in self._images.values():
            image.sync([self._torn(*write) for write in image.unsynced if self._random.random() < kept])

    def thaw(self):
        if self._is_frozen:
            self._remove_files()
            for path, image in self._images.items():
                path.write_bytes(image.with_writes(image.unsynced, image.durable.copy()))
        self._is_frozen = False

    def wipe(self):
        self._images.clear()
        self._is_frozen = False
        self._remove_files()

    def _has_no_room(self):
        return self.is_full and (self.ballast is None or Path(self.ballast).exists())

    def _torn(self, offset, data):
        if data is None or self._random.random() < 0.9:
            return offset, data
        return offset, data[: _SECTOR - offset % _SECTOR]

    def _remove_files(self):
        for path in self._store.parent.glob(f"{self._store.name}*"):
            path.unlink()

    def _record(self, path):
        """The image that the next operation changes; once the disk is frozen, none."""
        if self._fuse is not None:
            self._fuse[0] -= 1
            if self._fuse[0] < 0:
                (_, action), self._fuse = self._fuse, None
                action()
        if self._is_frozen:
            return None
        if path not in self._images:
            self._images[path] = _Image(path)
        return self._images[path]

    def xOpen(self, name, flags):
        file = _File("", name, flags)
        file.disk, file.path = self, Path(name if isinstance(name, str) else name.filename())
        self._record(file.path)
        return file

    def xDelete(self, name, sync_directory):
        if not self._is_frozen:
            self._images.pop(Path(name), None)
        super().xDelete(name, False)


class _File(apsw.VFSFile):
    def xWrite(self, data, offset):
        if self.disk._has_no_room():
            raise apsw.exception_for(apsw.SQLITE_FULL)
        if image := self.disk._record(self.path):
            image.unsynced.append((offset, bytes(data)))
        super().xWrite(data, offset)

    def xTruncate(self, size):
        if image := self.disk._record(self.path):
            image.unsynced.append((size, None))
        super().xTruncate(size)

    def xSync(self, flags):
        if image := self.disk._record(self.path):
            if self.disk.failing_syncs:
                self.disk.failing_syncs -= 1
                raise apsw.exception_for(apsw.SQLITE_IOERR_FSYNC)
            image.sync(image.unsynced)
