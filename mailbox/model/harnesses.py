"""What is known of a conversation in an agent's harness, and the nudge that wakes it."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from mailbox.model.policy import Rule

#: From a hook, where `dialog` is a question to the person; or from the MCP server, when it starts to `serve` the
#: conversation and at each `call` of a tool.
Event = Literal["start", "prompt", "tool", "dialog", "stop", "interrupt", "end", "serve", "call"]
Path = Annotated[str, Meta(max_length=4096)]
Word = Annotated[str, Meta(pattern=r"\A[A-Za-z][A-Za-z0-9_-]{0,63}\Z")]

_SANDBOXES = ("read-only", "workspace-write")
_NUDGE = "Mail has come for you (mailbox nudge {}). If it is not shown with this, call the mailbox read tool."
_ANY_NUDGE = re.compile("[0-9a-f]+".join(map(re.escape, _NUDGE.split("{}"))))


class Pane(Struct, frozen=True):
    socket: Path
    id: Annotated[str, Meta(pattern=r"\A%[0-9]+\Z")]


class Harness(Struct, frozen=True, omit_defaults=True):
    name: Literal["claude", "codex", "mcp"]  # `mcp` is any other client of the MCP server
    directory: Path
    variables: dict[str, str] = {}  # what its program needs of the environment to find this conversation again
    mode: Word | None = None  # Claude Code's permission mode, or Codex's sandbox
    inbound: Rule = "accept"  # the user's setting, in the harness, for messages from other sessions
    pane: Pane | None = None

    @property
    def checks_actions(self) -> bool:
        if self.name == "claude":
            return self.mode not in (None, "bypassPermissions")
        return self.name == "codex" and self.mode in _SANDBOXES


def nudge(id: str) -> str:
    """All that a door carries. It starts with a letter, and nothing in it comes from a sender."""
    return _NUDGE.format(id)


def is_nudge(prompt: str) -> bool:
    return _ANY_NUDGE.search(prompt) is not None


def is_bare_nudge(prompt: str) -> bool:
    """Only such a prompt may be blocked: it holds nothing of the person's."""
    return _ANY_NUDGE.fullmatch(prompt.strip()) is not None
