"""The command line. Each verb lives with its grammar in one module, and only that module is imported."""

import gc
import sys


def main() -> int:
    words = sys.argv[1:]
    from mailbox.cli.dispatch import dispatch

    status = dispatch(words)
    gc.freeze()  # collecting at exit would take a tenth of a short command's time
    return status
