"""The desktop's notifier, which tells the owner of mail and consumes nothing."""

import html
import shutil
import sys

_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def notifier(title: str, text: str) -> list[str] | None:
    """The command that shows a notification, if there is one. `title` must start with a letter."""
    if sys.platform == "darwin":
        return ["osascript", *(part for line in _APPLESCRIPT for part in ("-e", line)), title, text]
    if shutil.which("notify-send"):
        return ["notify-send", "--app-name=mailbox", "--", title, html.escape(text).replace("\\", "\\\\")]
    return None
