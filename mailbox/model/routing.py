"""Who receives a message."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from mailbox.errors import BadInput, Unknown
from mailbox.model.mail import MAX_RECIPIENTS, Envelope, Party


class Circle(Struct, frozen=True, array_like=True):
    """Some participants. Those in `to` are woken; those in `cc` have mail filed quietly."""

    to: tuple[Party, ...] = ()
    cc: tuple[Party, ...] = ()

    @property
    def everyone(self) -> tuple[Party, ...]:
        return self.to + self.cc


class Route(Struct, frozen=True):
    to: tuple[Party, ...]
    cc: tuple[Party, ...]
    private: bool


def gather(to: Iterable[Party], cc: Iterable[Party]) -> Circle:
    """Each party once, in the order first seen. `to` outranks `cc`, and an incarnation its bare name."""
    roles = [(party, True) for party in to] + [(party, False) for party in cc]
    bound = {(party.machine, party.name): party for party, _ in reversed(roles) if party.incarnation}
    once: dict[tuple[str, str], tuple[Party, bool]] = {}
    for party, woken in roles:
        if not party.incarnation:
            party = bound.get((party.machine, party.name), party)
        once.setdefault(party.identity, (party, woken))
    return Circle(
        tuple(party for party, woken in once.values() if woken),
        tuple(party for party, woken in once.values() if not woken),
    )


def joined(circle: Circle, envelope: Envelope) -> Circle:
    """A thread's participants after this message: whoever writes, or is written to, is in."""
    writer = (envelope.sender,) if envelope.kind == "mail" else ()
    return gather(circle.to + writer + envelope.to, circle.cc + envelope.cc)


def route(
    sender: Party,
    named: Circle,
    *,
    members: Circle = Circle(),  # noqa: B008  (frozen)
    parent: Envelope | None = None,
    thread: Circle = Circle(),  # noqa: B008
    scope: Literal["only", "all"] | None = None,
    copied: Sequence[Party] = (),
) -> Route:
    """The recipients of a message.

    `named` were typed by the sender, and `members` belong to groups that it typed. A reply has a `parent`
    and the participants of its `thread`. `copied` are added quietly, as the account manager is. Nobody
    appears twice, and the sender only if named.
    """
    private = parent is not None and (scope == "only" or (parent.broadcast and scope != "all"))
    if parent is None:
        implied = Circle()
    elif not private:
        implied = thread
    elif parent.sender.identity == sender.identity:
        implied = Circle(parent.to, parent.cc)
    else:
        implied = Circle((parent.sender,))

    def others(parties: Iterable[Party]) -> tuple[Party, ...]:
        return tuple(party for party in parties if party.identity != sender.identity)

    circle = gather(named.to + others(members.to + implied.to), named.cc + others((*members.cc, *implied.cc, *copied)))
    if not circle.everyone:
        if parent is not None and any(party.identity == sender.identity for party in parent.recipients):
            return Route((sender,), (), private)  # a note to self, which named the sender
        if parent is not None:
            raise Unknown("nobody else is in this thread; name a recipient")
        raise BadInput("the message has no recipient")
    if len(circle.everyone) > MAX_RECIPIENTS:
        raise BadInput(f"the message has {len(circle.everyone):,} recipients; the limit is {MAX_RECIPIENTS:,}")
    return Route(circle.to, circle.cc, private)
