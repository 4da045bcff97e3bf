"""Knowing, without polling, when a session's process ends."""

import os
import select
import sys

import psutil
import trio

from mailbox.model.mailboxes import Process


def find(pid: int) -> Process | None:
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Linux counts from boot, so its answer moves when the clock is set.
        return Process(pid, process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0))
    except psutil.Error:
        return None


def is_alive(process: Process) -> bool:
    found = find(process.pid)
    return found is not None and abs(found.started - process.started) < 1.5


async def wait_for_end(process: Process) -> None:
    try:
        handle = _watch(process.pid)
    except ProcessLookupError:
        return
    try:
        if is_alive(process):
            await trio.lowlevel.wait_readable(handle)
    finally:
        trio.lowlevel.notify_closing(handle)
        os.close(handle)


def _watch(pid: int) -> int:
    """A file descriptor that becomes readable when the process ends."""
    if sys.platform == "linux":
        return os.pidfd_open(pid)
    else:
        queue = select.kqueue()
        try:
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            return os.dup(queue.fileno())
        finally:
            queue.close()
