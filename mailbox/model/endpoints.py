"""Network addresses, written HOST:PORT."""

import re
from typing import NamedTuple

from mailbox.errors import BadInput
from mailbox.model.names import quoted

DEFAULT_PORT = 7447
EVERY_INTERFACE = ("", "0.0.0.0", "::")

_match = re.compile(r"(?:\[([0-9a-fA-F:.]+(?:%\w+)?)\]|([\w.-]{0,253}))(?::([0-9]{1,5}))?", re.ASCII).fullmatch


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse(text: str, default_port: int = DEFAULT_PORT) -> Endpoint:
    found = _match(text.strip())
    if not found or not text.strip() or text.strip().isdigit() or int(found[3] or 0) > 65535:
        raise BadInput(f"{quoted(text)} is not HOST:PORT, such as mini.local:7447 or [::1]:7447")
    return Endpoint(found[1] or found[2], int(found[3]) if found[3] else default_port)
