"""Who is on the team: the same answer on every machine that holds the same signed records.

Admissions form a tree under the founder. A removal puts its target out, and voids every record signed by
the target that it does not list as standing; a void admission voids all that its subject signed in turn.
Removals can therefore void each other. Those that nothing valid voids count, and where some void each
other in a ring they all count: two machines that remove each other are both out.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Protocol

import msgspec
from blake3 import blake3
from msgspec import Meta, Struct

from mailbox.model import names
from mailbox.model.ids import tag_of

MAX_MACHINES = 1000  # ever admitted
MAX_RECORDS = 5000

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]  # an Ed25519 public key, or a blake3 hash
Endpoints = Annotated[tuple[Annotated[str, Meta(max_length=300)], ...], Meta(max_length=8)]


class Admission(Struct, frozen=True, tag="admit"):
    key: Key
    certificate: Annotated[bytes, Meta(max_length=1024)]
    consent: bytes  # the newcomer's signature of `consent_to(signer)`, so that nobody else can admit it
    machine: names.Name
    person: names.Name | None  # None: the signer's own machine. There is no way to name anyone else's.


class Removal(Struct, frozen=True, tag="remove"):
    target: Key  # a fingerprint
    standing: Annotated[tuple[Key, ...], Meta(max_length=MAX_RECORDS)]


class Whereabouts(Struct, frozen=True, tag="address"):
    """Where the signer listens. Only its highest version is kept."""

    version: int
    addresses: Endpoints


Statement = Admission | Removal | Whereabouts


class Signed(Struct, frozen=True):
    """A record as it is stored and sent."""

    key: Key
    body: Annotated[bytes, Meta(max_length=2**18)]
    signature: Annotated[bytes, Meta(max_length=64)]

    @property
    def hash(self) -> bytes:
        return blake3(self.key + self.body).digest()


class Record(Struct, frozen=True):
    hash: bytes
    signer: bytes
    statement: Statement
    signed: Signed


class Signer(Protocol):
    """This machine's key."""

    key: bytes
    certificate: bytes

    def sign(self, data: bytes) -> bytes: ...


class Seat(Struct, frozen=True):
    """One machine that was ever admitted."""

    fingerprint: bytes
    certificate: bytes
    name: str
    person: str
    person_tag: str
    member: bool
    addresses: tuple[str, ...]


def fingerprint(key: bytes) -> bytes:
    return blake3(key).digest()


def consent_to(inviter: bytes) -> bytes:
    return b"mailbox consent\0" + inviter


def signed_text(body: bytes) -> bytes:
    return b"mailbox record\0" + body


def sign(signer: Signer, statement: Statement) -> Record:
    body = msgspec.msgpack.encode(statement)
    return read(Signed(signer.key, body, signer.sign(signed_text(body))))


def read(signed: Signed) -> Record:
    """Raises `msgspec.DecodeError` for a body that this release does not understand."""
    statement: Statement = msgspec.msgpack.decode(signed.body, type=Statement)
    return Record(signed.hash, fingerprint(signed.key), statement, signed)


class Roster:
    """What a set of records, whose signatures have been checked, comes to."""

    def __init__(self, founding: bytes, records: Iterable[Record]) -> None:
        by_hash = {record.hash: record for record in sorted(records, key=lambda record: record.hash)}
        self._admitted: dict[bytes, tuple[Record, Admission]] = {}
        self._grow_tree(by_hash[founding], by_hash.values())
        self._removals: list[tuple[Record, Removal]] = []
        self._whereabouts: dict[bytes, tuple[Record, Whereabouts]] = {}
        for record in by_hash.values():
            statement = record.statement
            if record.signer not in self._admitted:
                continue
            if isinstance(statement, Removal) and statement.target in self._admitted:
                self._removals.append((record, statement))
            elif isinstance(statement, Whereabouts):
                known = self._whereabouts.get(record.signer)
                if known is None or statement.version > known[1].version:
                    self._whereabouts[record.signer] = record, statement
        kept = (*self._admitted.values(), *self._removals, *self._whereabouts.values())
        self.founding = founding
        #: The records that bear on the roster. The rest need not be kept.
        self.records = {record.hash: record for record, _ in kept}
        self.seats = self._seat_everyone()

    def members(self) -> list[Seat]:
        return [seat for seat in self.seats.values() if seat.member]

    def standing(self, machine: bytes) -> tuple[bytes, ...]:
        """The records that a removal of `machine` made now would leave standing."""
        records = (record for record, _ in (*self._admitted.values(), *self._removals))
        return tuple(record.hash for record in records if record.signer == machine)

    def proof_of_removal(self, machine: bytes) -> list[Signed]:
        """Only the records that show `machine` why it is out."""
        records = [each for record in self._ousting(machine) for each in (record, *self._chain(record.signer))]
        return list({record.hash: record.signed for record in records}.values())

    def remover(self, machine: bytes) -> str | None:
        """The name of the machine that put `machine` out, or None if it left."""
        signers = [record.signer for record in self._ousting(machine)]
        return self.seats[signers[0]].name if signers and machine not in signers else None

    def _ousting(self, machine: bytes) -> list[Record]:
        chain = self._chain(machine)
        return [record for record, removal in self._removals if removal.target == machine or _voids(removal, chain)]

    def _grow_tree(self, founding: Record, records: Iterable[Record]) -> None:
        signed_by: dict[bytes, list[Record]] = {}
        for record in records:
            signed_by.setdefault(record.signer, []).append(record)
        queue = [founding]
        for record in queue:
            admission = record.statement
            if isinstance(admission, Admission) and len(self._admitted) < MAX_MACHINES:
                newcomer = fingerprint(admission.key)
                if newcomer not in self._admitted:
                    self._admitted[newcomer] = record, admission
                    queue += signed_by.get(newcomer, ())

    def _chain(self, machine: bytes) -> list[Record]:
        """The admissions from `machine` up to, but not including, the founder's own."""
        chain = []
        while (record := self._admitted[machine][0]).signer != machine:
            chain.append(record)
            machine = record.signer
        return chain

    def _counting_removals(self) -> list[Removal]:
        voiders: dict[bytes, set[bytes]] = {}
        for record, _ in self._removals:
            grounds = [record, *self._chain(record.signer)]
            voiders[record.hash] = {
                other.hash for other, removal in self._removals if other is not record and _voids(removal, grounds)
            }
        counting: set[bytes] = set()
        while voiders:
            sure = {removal for removal, against in voiders.items() if not against} or _rings(voiders)
            counting |= sure
            left = {removal for removal, against in voiders.items() if removal not in sure and not against & sure}
            voiders = {removal: voiders[removal] & left for removal in left}
        return [removal for record, removal in self._removals if record.hash in counting]

    def _seat_everyone(self) -> dict[bytes, Seat]:
        removals = self._counting_removals()
        tags = [tag_of(machine) for machine in self._admitted]
        members = {
            machine
            for machine in self._admitted
            if tags.count(tag_of(machine)) == 1  # with one tag, either could pass for the other
            and not any(r.target == machine or _voids(r, self._chain(machine)) for r in removals)
        }
        first: dict[bytes, bytes] = {}  # each machine's person, as that person's first machine
        for machine, (record, admission) in self._admitted.items():
            first[machine] = first.get(record.signer, machine) if admission.person is None else machine
        machine_names = self._machine_names(members)
        person_names = self._person_names({first[machine] for machine in members}, first)
        return {
            machine: Seat(
                machine,
                admission.certificate,
                machine_names.get(machine, admission.machine),
                person_names.get(first[machine]) or self._wished_person(first[machine]),
                tag_of(first[machine]),
                machine in members,
                self._whereabouts[machine][1].addresses if machine in self._whereabouts else (),
            )
            for machine, (_, admission) in self._admitted.items()
        }

    def _machine_names(self, members: set[bytes]) -> dict[bytes, str]:
        """In a clash the lower fingerprint keeps the name."""
        wishes = {machine: self._admitted[machine][1].machine for machine in sorted(members)}
        keepers = {name: machine for machine, name in reversed(wishes.items())}
        return _settle(wishes, keepers)

    def _wished_person(self, machine: bytes) -> str:
        return self._admitted[machine][1].person or "owner"

    def _person_names(self, people: set[bytes], first: Mapping[bytes, bytes]) -> dict[bytes, str]:
        """A contested name is kept only by someone through whom every rival joined, so none can be seized."""
        wishes = {person: self._wished_person(person) for person in sorted(people)}
        sponsors = {person: {person} | {first[r.signer] for r in self._chain(person)} for person in people}
        keepers = {
            name: person
            for person, name in wishes.items()
            if all(person in sponsors[rival] for rival, wish in wishes.items() if wish == name)
        }
        return _settle(wishes, keepers)


def _settle(wishes: Mapping[bytes, str], keepers: Mapping[str, bytes]) -> dict[bytes, str]:
    taken = set(wishes.values())
    settled = {}
    for claimant, name in wishes.items():
        if keepers.get(name) != claimant or name == names.PRODUCT:
            name = names.first_free(name, taken)
            taken.add(name)
        settled[claimant] = name
    return settled


def _voids(removal: Removal, grounds: Iterable[Record]) -> bool:
    return any(record.signer == removal.target and record.hash not in removal.standing for record in grounds)


def _rings(voiders: Mapping[bytes, set[bytes]]) -> set[bytes]:
    """The removals that are voided only by ones that they, directly or not, void in return."""
    behind: dict[bytes, set[bytes]] = {}
    for removal in voiders:
        found, queue = set(voiders[removal]), list(voiders[removal])
        for other in queue:
            queue += voiders[other] - found
            found |= voiders[other]
        behind[removal] = found
    return {removal for removal, found in behind.items() if all(removal in behind[other] for other in found)}
