"""Starting and stopping the daemon."""

from __future__ import annotations

from mailbox.cli.grammar import Arguments, Option, verb
from mailbox.cli.output import out
from mailbox.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LISTEN = Option("--listen HOST:PORT", "take links from the team here; port 0 picks one and keeps it")
ADVERTISE = Option("--advertise HOST:PORT", "the address that teammates should dial, if it differs")


@verb(
    "run",
    Option("--machine M", "this machine's name; at first, the host's"),
    Option("--owner P", "its owner's name; at first, the user's"),
    LISTEN,
    ADVERTISE,
    Option("--background", "return once it is ready, and log to daemon.log in the home"),
    Option("--log-file", "stay in the foreground, but log to daemon.log in the home"),
    example="mailbox run --machine mini --owner ann",
)
def run(args: Arguments) -> int:
    """Run the daemon in the foreground.

    Prints one line containing `ready`, then logs to stderr. The names and addresses are remembered.
    """
    import logging

    from mailbox.cli import serving

    home = Home()
    to_file = args.background or args.log_file

    def serve(detach: Callable[[], None] = lambda: None) -> None:
        from mailbox.daemon.main import run

        def on_ready(line: str) -> None:
            try:
                out.result({"ready": True, "message": line}, line)
            except BrokenPipeError:
                pass  # whoever started it has gone, and others may need it
            detach()

        serving.log_to(serving.log_file(home) if to_file else logging.StreamHandler())
        try:
            names = {name: getattr(args, name) for name in ("machine", "owner", "listen", "advertise")}
            run(home, **names, on_ready=on_ready)
        except Exception as error:
            if to_file:
                logging.error("stopped: %s", error, exc_info=not hasattr(error, "exit_status"))
            raise

    if args.background:
        return serving.in_background(serve)
    serve()
    return 0
