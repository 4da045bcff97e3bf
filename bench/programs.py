"""Whole processes: the installed `mailbox` command, and the bare interpreter that it is compared with."""

import subprocess
import sys
from pathlib import Path

from bench.meters import require
from tests.machines import Machine

MAILBOX = str(Path(sys.executable).with_name("mailbox"))
BARE = "python -c pass"


def execute(machine: Machine, *command: str, input: str = "", environment: dict[str, str] | None = None) -> str:
    """Returns what it printed. There is no timeout, since with one Python polls for the exit."""
    result = subprocess.run(
        command,
        env=machine.environment | (environment or {}),
        cwd=machine.folder,
        input=input,
        capture_output=True,
        encoding="utf-8",
    )
    require(result.returncode == 0, f"{command[1:3]} exited {result.returncode}: {result.stderr}")
    return result.stdout


def bare(machine: Machine) -> None:
    execute(machine, sys.executable, "-c", "pass")
