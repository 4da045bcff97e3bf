"""Codex's door: its queue of messages for a thread."""

import json
import os

import trio
import trio_websocket

from mailbox import __version__
from mailbox.doors import DoorFailed, process
from mailbox.home import Home
from mailbox.model.harnesses import Harness
from mailbox.model.notices import printable


class CodexDoor:
    name = "codex"
    queues = True

    def __init__(self, thread: str, harness: Harness, home: Home, *, interrupted: bool) -> None:
        self._thread = thread
        self._variables = {**process.environment(home), **harness.variables}
        self._interrupted = interrupted

    async def nudge(self, text: str) -> None:
        folder = self._variables.get("CODEX_HOME") or os.path.join(self._variables.get("HOME", ""), ".codex")
        server = os.path.realpath(os.path.join(folder, "app-server-control", "app-server-control.sock"))
        if self._interrupted and os.path.exists(server):  # Esc pauses the queue until the next turn
            await self._start_turn(server, text)
        else:
            command = ["codex", "queue", f"--thread={self._thread}", f"--message={text}"]
            await process.run(command, b"", self._variables, None)

    async def _start_turn(self, server: str, text: str) -> None:
        client = {"clientInfo": {"name": "mailbox", "version": __version__}, "capabilities": {"experimentalApi": True}}
        turn = {"threadId": self._thread, "input": [{"type": "text", "text": text}]}
        try:
            async with await trio.open_unix_socket(server) as stream, trio.open_nursery() as nursery:
                socket = await trio_websocket.wrap_client_stream(nursery, stream, "localhost", "/rpc")
                await _ask(socket, "initialize", client)
                await socket.send_message(json.dumps({"method": "initialized"}))
                await _ask(socket, "turn/start", turn)
                nursery.cancel_scope.cancel()
        except* (OSError, ValueError, trio_websocket.HandshakeError, trio_websocket.ConnectionClosed) as errors:
            raise DoorFailed("Codex did not start a turn", printable(str(errors.exceptions[0]))[:200]) from None


async def _ask(socket: trio_websocket.WebSocketConnection, method: str, parameters: object) -> None:
    await socket.send_message(json.dumps({"id": method, "method": method, "params": parameters}))
    while (answer := json.loads(await socket.get_message())).get("id") != method:
        pass
    if "error" in answer:
        raise ValueError(answer["error"])
