"""A closed session's door: its harness is run in the background, where it was and with the permissions that it had."""

from mailbox.doors import process
from mailbox.home import Home
from mailbox.model.harnesses import Harness


class ResumeDoor:
    name = "resume"
    queues = False

    def __init__(self, conversation: str, harness: Harness, home: Home) -> None:
        self._directory = harness.directory
        self._variables = {**process.environment(home), **harness.variables}
        if harness.name == "claude":
            self._command = ["claude", "-p", f"--resume={conversation}", f"--permission-mode={harness.mode}"]
            self._command += ["--permission-prompts", "none"]
        else:  # Codex restores the thread's own sandbox and approval policy, and would keep any that we gave
            self._command = ["codex", "exec", "resume", "--skip-git-repo-check", "--", conversation, "-"]

    async def nudge(self, text: str) -> None:
        """Returns when the run is over."""
        await process.run(self._command, text.encode(), self._variables, self._directory)
