"""Our end of Claude Code's door: passing the daemon's nudges on to the session's inbox socket."""

import json

import trio

from mailbox.client import MailboxError
from mailbox.harness.callers import Callers

_PAUSE = 0.5
_PATIENCE = 5.0


async def relay(callers: Callers, socket: str, token: str) -> None:
    """Follows the process from one conversation to the next, and the daemon through its restarts."""
    autostart = True  # only at first, or `mailbox stop` would never last
    while True:
        started = trio.current_time()
        try:
            async with await callers.current(autostart=autostart) as client:
                failure = None
                while text := (await client.call("nudge", failure=failure))["text"]:
                    failure = await _post(socket, token, text)
        except MailboxError:
            pass
        autostart = False
        await trio.sleep_until(started + _PAUSE)


async def _post(socket: str, token: str, text: str) -> str | None:
    """Returns why it failed. Success proves little: the socket never answers."""
    lines = {"type": "auth", "token": token}, {"type": "user", "message": {"role": "user", "content": text}}
    try:
        with trio.fail_after(_PATIENCE):
            async with await trio.open_unix_socket(socket) as stream:
                await stream.send_all("".join(json.dumps(line) + "\n" for line in lines).encode())
    except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
        return repr(error)[:200]
    return None
