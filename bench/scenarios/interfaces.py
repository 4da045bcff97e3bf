"""The cost of each way in."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from bench.contenders.ours import catch_up, daemon
from bench.harness import Conversation, Tools, tool_server
from bench.meters import milliseconds, require
from bench.programs import BARE, MAILBOX, bare, execute
from bench.run import Run
from bench.sheet import TIME, Sheet
from bench.verbs import EVENTS, TEXT, VERBS, WORD, Scene, Verb
from mailbox.client import AsyncClient

_MOST_PER_VERB = 500  # milliseconds a round


@dataclass
class _Interface:
    name: str
    scene: Scene
    verbs: list[Verb]
    use: Callable[[Verb, str], float]  # gives milliseconds
    repeats: int = 9

    def time(self, verb: Verb) -> float:
        with verb.prepared(self.scene) as subject:
            return self.use(verb, subject)


def commands(run: Run, sheet: Sheet) -> None:
    """`mailbox send`, `read` and `who` as whole processes, beside a bare interpreter.

    The installed command, with its bytecode cached. They take turns 20 times a round, and each `read` prints
    and acknowledges the message just sent.
    """
    with run.scratch() as folder, daemon(folder) as machine:
        machine.call("open", names=["bob"])
        mailbox = partial(execute, machine, MAILBOX)
        steps: dict[str, Callable[[], object]] = {
            BARE: partial(bare, machine),
            "mailbox send": lambda: mailbox("send", "bob", TEXT),
            "mailbox read": lambda: require(TEXT.split()[0] in mailbox("read", "--as", "bob"), "nothing was read"),
            "mailbox who": lambda: require("bob@a" in mailbox("who"), "bob was not listed"),
        }
        _take_turns(run, sheet, steps, run.scaled(20))
    for row in list(steps)[1:]:
        sheet.ratio(row, BARE, TIME, at_most=3)


def hook(run: Run, sheet: Sheet) -> None:
    """The hook after a tool call, with no mail waiting, as a whole process beside a bare interpreter.

    It is run as `setup` registers it, for a conversation that it already knows. They take turns 30 times a round.
    """
    with run.scratch() as folder, daemon(folder) as machine:
        talk = Conversation(machine)
        steps: dict[str, Callable[[], object]] = {
            BARE: partial(bare, machine),
            "mailbox hook": lambda: require(not talk.after_tool(), "the hook showed something"),
        }
        _take_turns(run, sheet, steps, run.scaled(30))
        machine.client().send(talk.client.address, TEXT)
        require(WORD in talk.after_tool(), "the hook does not reach the daemon")  # it exits 0 even then
    sheet.ratio("mailbox hook", BARE, TIME, at_most=2.5)


def mcp(run: Run, sheet: Sheet) -> None:
    """An MCP tool call, beside an empty tool on the same SDK.

    Timed over stdio from the request's writing to the answer's reading. They take turns 100 times a round.
    `send` writes to the caller's own mailbox, and `read` takes that message.
    """
    with (
        run.scratch() as folder,
        daemon(folder) as machine,
        tool_server(machine, sys.executable, "-P", str(Path(__file__).parents[1] / "empty_tool.py")) as empty,
        (talk := Conversation(machine)).tools() as tools,
    ):
        me = talk.client.address
        steps: dict[str, Callable[[], object]] = {
            "an empty tool": lambda: empty.call("nothing"),
            "who": lambda: require(me in tools.call("who"), "the caller was not listed"),
            "send": lambda: tools.call("send", to=me, body=TEXT),
            "read": lambda: require(WORD in tools.call("read"), "nothing was read"),
        }
        _take_turns(run, sheet, steps, run.scaled(100))
    for row in list(steps)[1:]:
        for ours, base in zip(sheet[row, TIME].samples, sheet["an empty tool", TIME].samples, strict=True):
            sheet.add(row, {"more than empty (ms)": ours - base})
        sheet.limit(row, "more than empty (ms)", 5)


def _take_turns(run: Run, sheet: Sheet, steps: dict[str, Callable[[], object]], turns: int) -> None:
    """A row for each step, after one turn to warm up."""
    for step in steps.values():
        step()
    for _ in run.alternate("a round"):
        times = [[milliseconds(step) for step in steps.values()] for _ in range(turns)]
        for row, column in zip(steps, zip(*times, strict=True), strict=True):
            sheet.add(row, {TIME: median(column)})


def verbs(run: Run, sheet: Sheet) -> None:
    """Every verb through each interface, on an empty store and on the large one.

    The two stores take turns, and each figure is the median of several uses in a round, after one to warm up.
    The CLI is the whole process. On the link, `Client` corresponds with a mailbox on a second daemon. Where a
    verb acts on a message, that has just arrived, so a look-up includes indexing it. `who` lists every mailbox,
    so it grows with their number. Not here: verbs that never end (`listen`, `top`), read the whole store
    (`backup`, `restore`, `export`, `prune`, `doctor`), or change the installation or the team.
    """
    with ExitStack() as stack:
        empty, large = (
            stack.enter_context(_interfaces(run, folder))
            for folder in (stack.enter_context(run.scratch()), run.large.folder)
        )
        for pair in run.alternate(*zip(empty, large, strict=True)):
            for verb in pair[0].verbs:
                warming_up = sum(each.time(verb) for each in pair)
                repeats = max(1, min(run.scaled(pair[0].repeats), int(_MOST_PER_VERB / warming_up)))
                times = [[each.time(verb) for each in pair] for _ in range(repeats)]
                few, many = map(median, zip(*times, strict=True))
                row = f"{verb.name} ({pair[0].name})"
                sheet.add(row, {"empty (ms)": few, "large (ms)": many, "large / empty": many / few})


@contextmanager
def _interfaces(run: Run, folder: Path) -> Iterator[list[_Interface]]:
    with ExitStack() as stack:
        machine = stack.enter_context(daemon(folder))
        far = stack.enter_context(daemon(stack.enter_context(run.scratch()), "b"))
        far.join(machine)
        stack.callback(machine.call, "remove", machine=far.name)  # other scenarios have the large store alone
        scene = Scene.on(machine, far)
        catch_up(machine.home)
        across = replace(scene, other=scene.stranger)
        talk = Conversation(machine)
        in_session = replace(scene, me=talk.client)
        by_tool = partial(_by_tool, stack.enter_context(talk.tools()))
        yield [
            _Interface("CLI", scene, VERBS, partial(_by_command, scene), repeats=2),
            _Interface("Client", scene, VERBS, partial(_by_client, scene)),
            _Interface("AsyncClient", scene, VERBS, stack.enter_context(_by_async_client(scene))),
            _Interface("MCP", in_session, [v for v in VERBS if v.tool is not None], by_tool),
            _Interface("hook", in_session, EVENTS, partial(_by_hook, talk), repeats=4),
            _Interface("link", across, [verb for verb in VERBS if verb.crosses], partial(_by_client, across)),
        ]


def _by_command(scene: Scene, verb: Verb, subject: str) -> float:
    words = [{"TEXT": TEXT, "WORD": WORD}.get(word, word.replace("{}", subject)) for word in verb.words.split()]
    acting = {} if verb.as_owner else {"MAILBOX_NAME": scene.me.address}
    return milliseconds(lambda: execute(scene.machine, MAILBOX, *verb.name.split(), *words, environment=acting))


def _by_client(scene: Scene, verb: Verb, subject: str) -> float:
    return milliseconds(lambda: verb.method(scene.owner if verb.as_owner else scene.me, subject))


def _by_tool(tools: Tools, verb: Verb, subject: str) -> float:
    arguments = {name: subject if value == "{}" else value for name, value in (verb.tool or {}).items()}
    return milliseconds(lambda: tools.call(verb.name, **arguments))


def _by_hook(talk: Conversation, verb: Verb, subject: str) -> float:
    return milliseconds(lambda: verb.method(talk, subject))


@contextmanager
def _by_async_client(scene: Scene) -> Iterator[Callable[[Verb, str], float]]:
    me, owner = (AsyncClient(name, home=scene.machine.home, autostart=False) for name in (scene.me.address, None))

    async def use(verb: Verb, subject: str) -> float:
        started = time.perf_counter()
        await verb.method(owner if verb.as_owner else me, subject)
        return (time.perf_counter() - started) * 1000

    with asyncio.Runner() as runner:
        yield lambda verb, subject: runner.run(use(verb, subject))
        for client in (me, owner):
            runner.run(client.aclose())
