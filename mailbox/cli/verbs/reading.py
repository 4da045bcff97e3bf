"""Reading"""

from __future__ import annotations

from mailbox.cli import messages, text, values
from mailbox.cli.connecting import connect
from mailbox.cli.grammar import AS, Arguments, Option, verb
from mailbox.cli.output import out
from mailbox.errors import BadInput, TimedOut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mailbox.client import Client, Mail

_PAGE = 1000
_PREVIEW = 600  # bytes of output for a message that is too large to print


@verb(
    "read",
    Option("--wait S", "if there is none, wait this long for some, and then exit 5", values.seconds),
    Option("--limit N", "at most this many messages (default 100)", values.count, 100),
    Option("--max-bytes N", "at most this much output; a larger message is shown as a preview", values.count),
    Option("--no-ack", "leave it unread, hidden from readers until `mailbox ack` or the lease ends"),
    AS,
    example="mailbox read --as reviewer --wait 60",
)
def read(args: Arguments) -> None:
    """Print unread mail, oldest first, and acknowledge it.

    Mail is acknowledged only after it is printed, so if this fails the mail is offered again.
    """
    with connect(args) as client:
        reader = _Reader(client, args.max_bytes, client.welcome["lease"] if args.no_ack else None)
        while reader.count < args.limit and reader.take(min(args.limit - reader.count, _PAGE), args.wait or 0):
            pass
    if reader.remaining:
        out.note(_remains(reader.remaining), more=reader.remaining)
    elif not reader.count and args.wait is not None:
        raise TimedOut(f"no mail for {client.address} within {args.wait:g} s")
    elif not reader.count and out.draws:
        out.note(f"No unread mail for {client.address}.")


@verb("listen", AS, example="mailbox listen --as worker --json | ./handle-each-line")
def listen(args: Arguments) -> None:
    """Print mail as it arrives and acknowledge it, until interrupted."""
    with connect(args) as client:
        while True:
            mails = client.receive(_PAGE, wait=None)
            messages.show(mails)
            client.ack(mails)


@verb("ack ID...", AS, example="mailbox ack 65a1c2e9f04b7k3mqx2d")
def ack(args: Arguments) -> None:
    """Mark mail as read."""
    with connect(args) as client:
        client.ack(args.words)
    out.result({"ids": args.words}, f"Acknowledged {text.counted(len(set(args.words)), 'message')}.")


def _remains(count: int) -> str:
    return f"{count:,} more unread; read again."


class _Reader:
    """Prints pages of mail, within `max_bytes` for all of them and the closing note."""

    def __init__(self, client: Client, max_bytes: int | None, lease: float | None) -> None:
        self._client = client
        self._lease = lease
        self._max_bytes = max_bytes
        self._capacity = (max_bytes or 2**62) - len(out.remark(_remains(10**9), more=10**9))
        self._room = self._capacity
        self.count = 0
        self.remaining = 0

    def take(self, limit: int, wait: float) -> bool:
        """Print one page. Returns whether to take another."""
        page = self._client.receive(
            limit,
            0 if self.count else wait,
            lease=self._lease,
            max_bytes=self._max_bytes and max(self._room, 1),
        )
        printed = 0
        try:
            outputs = self._fitting(page)
            out.write("".join(outputs))
            printed = len(outputs)
        finally:
            self._client.release(page[printed:])
        if self._lease is None:
            self._client.ack(page[:printed])
        self.count += printed
        self.remaining = page.more + len(page) - printed
        if page and not self.count:
            raise BadInput(f"--max-bytes {self._max_bytes} is too small for even the header of {page[0].id}")
        return bool(printed == len(page) > 0 and page.more)

    def _fitting(self, page: list[Mail]) -> list[str]:
        outputs = []
        for mail in page:
            output: str | None = messages.whole(mail)
            if output and not messages.fits(output, self._capacity):
                output = self._preview(mail)
            if output is None or not messages.fits(output, self._room):
                break
            self._room -= len(text.encoded(output))
            outputs.append(output)
        return outputs

    def _preview(self, mail: Mail) -> str | None:
        """Short, so that the mail behind it fits too; longer only if its header needs that."""
        assert self._max_bytes is not None
        room = 0
        while room < self._room:
            room = min(max(2 * room, _PREVIEW), self._room)
            if output := messages.part(mail, 0, room, self._max_bytes):
                return output
        if self._room < self._capacity:
            return None  # the next read has more room
        return messages.part(mail, 0, min(_PREVIEW, self._room), self._max_bytes, brief=True)
