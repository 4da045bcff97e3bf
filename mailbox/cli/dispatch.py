"""From the words of a command to its verb, and from the verb's outcome to an exit status."""

from __future__ import annotations

import os
import sys

from mailbox import __version__
from mailbox.cli.grammar import VERBS, suggestion
from mailbox.cli.output import out
from mailbox.errors import BadInput, MailboxError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mailbox.cli.grammar import Verb

#: Each module of `mailbox.cli.verbs`, and the verbs in it.
MODULES = {
    "daemon": ("run",),
}
INTERRUPTED = 130


def dispatch(words: list[str]) -> int:
    out.json = "--json" in (words[: words.index("--")] if "--" in words else words)
    try:
        return _run(words) or 0
    except MailboxError as error:
        out.fail(error)
        return error.exit_status
    except BrokenPipeError:
        # Nobody is reading. Keep the interpreter's last flush from complaining of it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        out.fail(MailboxError(f"{where}{error.strerror or error}"))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _run(words: list[str]) -> int | None:
    if words[:1] == ["--version"]:
        out.write(f"mailbox {__version__}\n")
        return 0
    verb = find(words)
    arguments = verb.parse(words[len(verb.name.split()) :])
    assert arguments is not None
    return verb.handler(arguments)


def load(module: str) -> None:
    __import__(f"mailbox.cli.verbs.{module}")


def find(words: list[str]) -> Verb:
    for module, names in MODULES.items():
        if words[0] in names:
            load(module)
            return VERBS[words[0]]
    raise BadInput(f"no verb{suggestion(words[0], [])}{sys.argv}")
