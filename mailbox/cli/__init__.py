"""The command line. Each verb lives with its grammar in one module, and only that module is imported."""

import sys


def main() -> int:
    words = sys.argv[1:]
    from mailbox.cli.dispatch import dispatch

    return dispatch(words)
