"""The process around the daemon: where its log goes, and how it leaves the terminal."""

import logging
import os
import sys
from collections.abc import Callable
from logging.handlers import RotatingFileHandler

from mailbox.cli import text
from mailbox.errors import MailboxError
from mailbox.home import Home

LOG_BYTES = 2**20
OLD_LOGS = 2


class _SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return text.line(super().formatMessage(record))  # a peer's words may be in it


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_SafeFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


def log_file(home: Home) -> logging.Handler:
    class PrivateLog(RotatingFileHandler):
        def _open(self):  # type: ignore[no-untyped-def]
            os.close(os.open(home.log, os.O_CREAT | os.O_WRONLY, 0o600))
            return super()._open()

    home.create()
    return PrivateLog(home.log, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8")


def in_background(serve: Callable[[Callable[[], None]], None]) -> int:
    """Run `serve` in a session of its own. It keeps our output until it calls its argument to say it is up.

    The calling process then returns 0, or if `serve` ended first, the exit status that it ended with.
    """
    heard, told = os.pipe()
    if child := os.fork():
        os.close(told)
        if os.read(heard, 1):
            return 0
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status <= 0:
            raise MailboxError("the daemon was stopped before it was ready")
        return status

    def detach() -> None:
        with open(os.devnull, "r+b") as nowhere:
            for stream in (sys.stdin, sys.stdout, sys.stderr):
                os.dup2(nowhere.fileno(), stream.fileno())
        os.write(told, b"!")  # `heard` is still open here, so this cannot fail

    os.setsid()
    os.chdir("/")
    serve(detach)
    return 0
