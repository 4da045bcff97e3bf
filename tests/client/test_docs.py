"""The examples in the manual run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon.desks import take_one

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def run_python(machine, source):
    result = subprocess.run(
        [sys.executable, "-c", source], env=machine.environment, cwd=machine.folder, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("page", ["python.md", "conversations.md"])
def test_a_pages_examples_run_in_order(machine, page):
    run_python(machine, "\n".join(examples(page, "python")))
    assert machine.client().log()


def test_ci_reports_a_failure_over_ssh_once(solo, tmp_path):
    fixer, _ = solo.client("fixer"), solo.client("ci")
    stand_ins = {
        "ssh": 'shift; exec sh -c "$*"',
        "make": r"printf 'FAILED $(touch ran) \377caf\303\251\n'; exit 2",
        "mailbox": f'exec "{sys.executable}" -m mailbox "$@"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    environment = solo.machine.environment
    environment = {**environment, "PATH": f"{tmp_path}:{environment['PATH']}", "CI_RUN_ID": "17"}
    (step,) = examples("recipes.md", "sh")
    for _ in range(2):
        result = subprocess.run(["sh", "-c", step], env=environment, cwd=tmp_path, capture_output=True)
        assert result.returncode == 1 and b"filed" in result.stdout
    mail = take_one(fixer)
    assert (mail.sender, mail.type, mail.body) == ("ci@a", "ci-failure", "FAILED $(touch ran) café\n")
    assert fixer.inbox() == []


def test_the_orchestrator_gets_an_answer_to_each_job(solo):
    orchestrator, _ = examples("recipes.md", "python")
    assert run_python(solo.machine, orchestrator) == "['LINT', 'BUILD', 'TEST', 'DOCS']\n"


def test_the_chat_bridge_keeps_each_thread_together(solo, monkeypatch):
    helpdesk, bridge, posted = solo.client("helpdesk"), {}, []
    monkeypatch.setenv("MAILBOX_HOME", str(solo.home))
    exec(examples("recipes.md", "python")[1], bridge)
    with bridge["bridge"]:
        for event in (("1", "Is it down?"), ("2", "Lunch?"), ("3", "It is back.", "1"), ("3", "It is back.", "1")):
            bridge["on_chat_message"](*event)
        first, second, third = helpdesk.receive()
        assert third.thread == first.id
        helpdesk.ack(first)
        helpdesk.reply(third, "Good.")
        helpdesk.send("chat", "News.")
        solo.close_mailbox(helpdesk)
        while len(posted) < 3:
            bridge["relay_to_chat"](lambda *post: posted.append(post))
    assert posted[:2] == [("helpdesk@a: Good.", "1"), ("helpdesk@a: News.", None)]
    assert second.body in posted[2][0] and "Not delivered" in posted[2][0] and posted[2][1] == "2"
