"""A closed session's door: its harness is run in the background, where it was and with the permissions that it had."""

from mailbox.doors import DoorFailed, process
from mailbox.doors.codex import CodexDoor
from mailbox.home import Home
from mailbox.model.harnesses import Harness


class ResumeDoor:
    name = "resume"

    def __init__(self, conversation: str, harness: Harness, home: Home, *, is_queued: bool) -> None:
        self.queues = is_queued
        self._directory = harness.directory
        self._variables = {**process.environment(home), **harness.variables}
        self._queue = CodexDoor(conversation, harness, home, interrupted=False) if harness.name == "codex" else None
        if harness.name == "claude":
            self._command = ["claude", "-p", f"--resume={conversation}", f"--permission-mode={harness.mode}"]
            self._command += ["--permission-prompts", "none"]
        else:  # Codex restores the thread's own sandbox and approval policy, and would keep any that we gave
            self._command = ["codex", "exec", "resume", "--skip-git-repo-check", "--", conversation, "-"]

    async def nudge(self, text: str) -> None:
        """Returns when the run is over, or with `queues` set if the conversation turns out to be open."""
        try:
            await process.run(self._command, text.encode(), self._variables, self._directory)
        except DoorFailed as failure:
            # Codex runs no hook when its user reopens a thread, so this is the first that we hear of it.
            if self._queue is None or "active writer" not in failure.detail:
                raise
            if not self.queues:
                await self._queue.nudge(text)
            self.queues = True
