"""The command line. Each verb lives with its grammar in one module, and only that module is imported."""

import gc
import sys

from mailbox.client import codec


def main() -> int:
    codec.expect_a_short_command()
    words = sys.argv[1:]
    if words[:1] == ["hook"]:  # an agent waits for this at every step, so it skips even the grammar
        from mailbox.harness.hook import main as hook

        status = hook(words[1:])
    else:
        from mailbox.cli.dispatch import dispatch

        status = dispatch(words)
    gc.freeze()  # collecting at exit would take a tenth of a short command's time
    return status
