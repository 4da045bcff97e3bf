import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import bodies, traffic
from bench.meters import Invalid
from bench.sheet import Sheet


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


def test_a_tiny_run_without_peers_gives_a_table_json_and_a_chart(tmp_path):
    names = ["burst", "linked", "latency", "replies"]
    result = bench(*names, "--peers", "none", "--runs", 1, "--scale", 0.005, "--scratch", tmp_path, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    scenarios = json.loads((tmp_path / "results.json").read_text())["scenarios"]
    assert list(scenarios) == names
    assert all(scenario["figures"] and not scenario["failure"] for scenario in scenarios.values())
    assert scenarios["burst"]["targets"] == []  # there was no peer to compare with
    assert "| replies / plain mail: messages/s" in result.stdout
    assert "mailbox, linked" in ElementTree.parse(tmp_path / "burst.svg").getroot().itertext()
    assert not list(tmp_path.glob("bench-*"))


def test_an_unknown_scenario_is_named():
    result = bench("brust")
    assert result.returncode == 2
    assert "no scenario 'brust'" in result.stderr


@pytest.mark.parametrize(
    ("got", "problem"),
    [
        ([0, 1], "lost"),
        ([0, 1, 1, 2], "doubled"),
        ([0, 2, 1], "out of order"),
        ([0, 1, bodies.body(2)[:-1]], "altered"),
    ],
)
def test_mail_that_went_wrong_gives_no_figure(got, problem):
    with pytest.raises(Invalid, match=problem):
        traffic.check(traffic.Load(3), [[bodies.body(each) if isinstance(each, int) else each for each in got]])


def test_a_target_is_judged_on_the_median_of_each_rounds_ratio():
    sheet = Sheet("race", "")
    for ours, theirs in ((30, 10), (30, 20), (100, 60)):
        sheet.add("ours", {"rate": ours})
        sheet.add("theirs", {"rate": theirs})
    sheet.ratio("ours", "theirs", "rate", at_least=2)
    sheet.ratio("ours", "theirs", "rate", at_least=1.6)
    assert [target.met for target in sheet.targets] == [False, True]
    assert (sheet.targets[0].figure.low, sheet.targets[0].figure.high) == (1.5, 3)
