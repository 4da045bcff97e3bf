"""A stand-in for Claude Code: it runs the hook and calls MCP tools, and has no door to be woken by."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from bench.meters import require
from bench.programs import execute
from tests.machines import Machine

_AS_SET_UP = (sys.executable, "-P", "-m", "mailbox")


@dataclass
class Tools:
    """The least possible MCP client, so that what is timed is the server."""

    requests: IO[str]
    answers: IO[str]
    asked: int = 0

    def call(self, tool: str, **arguments: object) -> str:
        result = self.request("tools/call", name=tool, arguments=arguments)
        require(not result.get("isError"), f"the tool {tool} failed: {result}")
        return "".join(part["text"] for part in result["content"])

    def request(self, method: str, **params: object) -> Any:
        self.asked += 1
        self.write(id=self.asked, method=method, params=params)
        while (answer := json.loads(self.answers.readline())).get("id") != self.asked:
            pass
        require("result" in answer, f"{method} failed: {answer}")
        return answer["result"]

    def write(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.requests, flush=True)


@contextmanager
def tool_server(machine: Machine, *command: str, environment: dict[str, str] | None = None) -> Iterator[Tools]:
    with subprocess.Popen(
        command,
        env=machine.environment | (environment or {}),
        cwd=machine.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        assert process.stdin and process.stdout
        with closing(process.stdin):
            tools, client = Tools(process.stdin, process.stdout), {"name": "bench", "version": "0"}
            tools.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
            tools.write(method="notifications/initialized")
            yield tools


class Conversation:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._id = machine, os.urandom(8).hex()
        self._environment = {"CLAUDE_CODE_SESSION_ID": self._id, "CLAUDE_PID": str(os.getpid())}
        self.hook("SessionStart", source="startup")
        self.hook("UserPromptSubmit", prompt="Go on.")
        self.client = machine.client(session=f"claude:{self._id}")

    def hook(self, event: str, **fields: object) -> str:
        """Returns what the hook would show to the model."""
        given = {"session_id": self._id, "cwd": str(self._machine.folder), "permission_mode": "default"}
        line = json.dumps({"hook_event_name": event, **given, **fields})
        return execute(self._machine, *_AS_SET_UP, "hook", "claude", input=line, environment=self._environment)

    def after_tool(self) -> str:
        return self.hook("PostToolUse", tool_name="Bash", tool_input={"command": "ls"}, tool_response={"stdout": ""})

    @contextmanager
    def tools(self) -> Iterator[Tools]:
        with tool_server(self._machine, *_AS_SET_UP, "mcp", "claude", environment=self._environment) as tools:
            yield tools
