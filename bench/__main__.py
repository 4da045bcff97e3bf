"""Measure mailbox beside its peers. Prints the report as Markdown, and progress on stderr."""

import argparse
import compileall
import inspect
import os
import platform
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import psutil

import actors
import mailbox
from bench import chart, report
from bench.run import Run
from bench.scenarios import SCENARIOS
from bench.sheet import Sheet
from tests.machines import scratch_environment

_PEERS = ("redis", "nats", "crabcode")
_OPEN_FILES = 8192  # a connection for each of 1,000 mailboxes, at both ends


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"by default all: {', '.join(SCENARIOS)}")
    add("--list", action="store_true", help="give each scenario's method, and run nothing")
    add("--runs", type=int, default=3, metavar="N", help="rounds of each scenario (default 3)")
    add("--scale", type=float, default=1, metavar="X", help="multiplies the amount of work; targets are for 1")
    add("--peers", default=",".join(_PEERS), metavar="A,B", help="`none`, or some of %(default)s")
    add("--redis-server", default="redis-server", metavar="PATH", help="the server to run (default: from PATH)")
    add("--nats-server", default="nats-server", metavar="PATH", help="the server to run (default: from PATH)")
    add("--scratch", type=Path, metavar="DIR", help="on the disk to measure (default: /var/tmp)", default="/var/tmp")
    add("--out", type=Path, metavar="DIR", help="also write results.md, results.json and burst.svg here")
    return parser


def _program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")  # Debian's nats-server is there
    if found is None:
        raise FileNotFoundError(f"no program {name}")
    return os.path.abspath(found)


def _enter_peers(run: Run, peers: list[str], options: argparse.Namespace) -> dict[str, str]:
    """Returns a description of each. Their clients are imported only if they take part."""
    if "redis" in peers:
        from bench.contenders.streams import Redis

        run.redis = Redis(_program(options.redis_server))
    if "nats" in peers:
        from bench.contenders.jetstream import Nats

        run.nats = Nats(_program(options.nats_server))
    if "crabcode" in peers:
        from bench.contenders.teambus import Crabcode

        run.crabcode = Crabcode()
    return {peer.name: peer.describe() for peer in (run.redis, run.nats, run.crabcode) if peer}


def _prepare(folder: Path) -> None:
    """Leave nothing that leads to a real inbox, and cache bytecode as an installed copy has it."""
    environment = scratch_environment(folder)
    os.environ.clear()
    os.environ.update(environment)
    for package in (mailbox, actors):
        compileall.compile_dir(package.__path__[0], quiet=2)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped


def _play(run: Run, name: str) -> Sheet:
    """A scenario that fails is reported as such, with no figures, and the run goes on."""
    sheet, started = Sheet(name, inspect.getdoc(SCENARIOS[name]) or ""), time.monotonic()
    try:
        SCENARIOS[name](run, sheet)
    except Exception as error:
        traceback.print_exc()
        sheet = Sheet(name, sheet.method, failure=traceback.format_exception_only(error)[-1].strip().splitlines()[-1])
    short = sum(target.met is False for target in sheet.targets)
    verdict = ", failed" if sheet.failure else f", {short} short" if short else ""
    run.progress(f" {time.monotonic() - started:.0f} s{verdict}\n")
    return sheet


def _write(folder: Path, setting: dict[str, str], sheets: list[Sheet]) -> None:
    (folder / "results.md").write_text(report.markdown(setting, sheets), "utf-8")
    (folder / "results.json").write_text(report.as_json(setting, sheets), "utf-8")
    if headline := [sheet for sheet in sheets if sheet.name in ("burst", "linked") and sheet.rows]:
        (folder / "burst.svg").write_text(chart.svg(headline), "utf-8")


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    names = options.scenarios or list(SCENARIOS)
    peers = [] if options.peers == "none" else options.peers.split(",")
    for kind, given, known in (("scenario", names, SCENARIOS), ("peer", peers, _PEERS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    if options.runs < 1 or not 0 < options.scale <= 10:
        parser.error("--runs must be at least 1, and --scale above 0 and at most 10")
    if not options.scratch.is_dir():
        parser.error(f"--scratch: no folder {options.scratch}")
    if options.list:
        print("\n\n".join(f"## {name}\n\n{inspect.getdoc(SCENARIOS[name])}" for name in names))
        return 0
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch.resolve()) as folder:
        run = Run(Path(folder), options.runs, options.scale)
        try:
            described = _enter_peers(run, peers, options)
        except (ImportError, FileNotFoundError) as error:
            parser.error(f"{error}; scripts/bench installs the peers, and --peers leaves some out")
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
        _prepare(run.folder)
        command = " ".join(["scripts/bench", *options.scenarios])
        setting = {
            "Command": f"`{command} --runs {run.rounds} --scale {run.scale:g}`",
            "Machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the start",
            "mailbox": f"{mailbox.__version__} on Python {platform.python_version()}",
            **described,
        }
        sheets = []
        for place, name in enumerate(names, 1):
            run.progress(f"[{place}/{len(names)}] {name} ")
            sheets.append(_play(run, name))
            if options.out:
                _write(options.out, setting, sheets)
    print(report.markdown(setting, sheets), end="")
    return any(sheet.failure for sheet in sheets)


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except KeyboardInterrupt:
        sys.exit(130)
