"""What hooks and MCP servers ask, on behalf of an agent's conversation."""

from typing import Any

from actors import Reply
from mailbox.daemon import processes
from mailbox.daemon.caller import Caller
from mailbox.daemon.relay import Offer
from mailbox.daemon.requests.table import handles
from mailbox.daemon.turns import Shown, Step
from mailbox.errors import BadInput
from mailbox.model import harnesses
from mailbox.model.mailboxes import Box, Process
from mailbox.protocol import local
from mailbox.store import boxes, sending, sessions
from mailbox.store.db import Db
from mailbox.store.pages import Page


@handles(local.Turn)
async def turn(caller: Caller, request: local.Turn) -> object:
    store, conversation = caller.store, request.conversation
    process = processes.behind_shells(conversation.pid) if conversation else None
    box, changes = await store.read(_news, caller.box, request, process)
    if request.event == "end":
        await store.call(boxes.leave, box.id, process)
    elif changes or request.cleared:
        box = await store.call(boxes.register, box.id, changes, cleared=request.cleared)
    is_nudge = request.prompt is not None and harnesses.is_nudge(request.prompt)
    by_person = request.prompt is not None and not is_nudge
    if by_person and request.prompt and box.is_main:
        await store.call(sending.record_typed, box.id, request.prompt)
    mail: Page = await caller.node.mailboxes[box.id].ask(
        lambda reply: Step(request.event, request.turn, is_nudge, by_person, request.max_bytes, caller, reply)
    )
    return {
        "address": await store.read(lambda db: db.directory.address_of(box)),
        "mail": mail,
        "needless": harnesses.is_bare_nudge(request.prompt or "") and not mail.rows and box.activity == "idle",
        "hooked": box.hooked,
        "directory": box.harness and box.harness.directory,
    }


def _news(db: Db, id: int, request: local.Turn, process: Process | None) -> tuple[Box, dict[str, Any]]:
    """A hook knows more than the MCP server, which once hooks run can only say that the session is still open."""
    box, by_hook = db.directory.acting(id), request.event not in ("serve", "call")
    if box.kind != "session":
        raise BadInput(f"only a session has turns, and {box.name} is not one")
    if request.conversation is None:
        return box, {}
    if box.hooked and not by_hook:
        return box, sessions.still_open(db, box, process)
    wanted = sessions.particulars(db, box, request.conversation, process) | {"hooked": by_hook}
    return box, {name: value for name, value in wanted.items() if getattr(box, name) != value}


@handles(local.Shown)
async def shown(caller: Caller, request: local.Shown) -> object:
    messages = await caller.store.read(lambda db: db.locate(request.ids))
    await caller.node.mailboxes[caller.box].ask(lambda reply: Shown(messages, reply))
    return {}


@handles(local.Current)
async def current(caller: Caller, request: local.Current) -> object:
    found = await caller.store.read(sessions.in_process, processes.behind_shells(request.pid), "claude")
    return {"session": found[-1].key if found else None}


@handles(local.Nudge)
async def nudge(caller: Caller, request: local.Nudge) -> object:
    ref = caller.node.mailboxes[caller.box]
    reply: Reply[str | None] = await ref.request(lambda reply: Offer(caller, request.failure, reply))
    return {"text": reply.result() if await caller.wait(reply) else None}
