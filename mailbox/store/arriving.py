"""Filing a peer's mail: each message once, and in order."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mailbox.model import ids, notices
from mailbox.model.mail import MAX_FILE_BYTES, Envelope, Party
from mailbox.model.mailboxes import Machine
from mailbox.model.names import PRODUCT
from mailbox.model.states import HELD, QUEUED, REFUSED, State
from mailbox.protocol.peer import MAX_REASON, BadFrame, Batch, Letter, Parcel, Report
from mailbox.store import envelopes, files, outcomes, threads
from mailbox.store.copies import WITHHELD, Place
from mailbox.store.db import Db
from mailbox.store.filing import Filing, Spot, as_answer
from mailbox.store.pages import size_of
from mailbox.store.sql import texts
from mailbox.store.threads import Thread

EVERYONE = 0
ROW_BYTES = 100  # what a message or a copy costs in a machine's allowance, besides its content

#: The recipients whose mail is being deferred on a link, each with the mailbox that is full.
Paused = dict[int, int]


class _Plan(Struct):
    envelope: Envelope
    spots: list[Spot]
    thread: Thread  # as it is once the message is filed
    is_forged: bool = False
    stored: envelopes.Stored | None = None


def has_room(db: Db, machine_id: int, paused: Paused) -> bool:
    """Whether a paused recipient could take mail again."""
    if EVERYONE in paused:
        has_space = db.live.free_bytes() >= db.settings.min_free_bytes
        return has_space and db.directory.machines[machine_id].stored_bytes < db.settings.max_peer_bytes
    return any(
        db.copies.tally(box).mail < db.settings.max_unread or not db.directory.living(box) for box in paused.values()
    )


class Arrival:
    """One batch's letters. `paused` is updated as recipients are deferred."""

    def __init__(self, db: Db, peer: Machine, batch: Batch, contents: Mapping[str, bytes], paused: Paused) -> None:
        self.db = db
        self.peer = peer
        self.batch = batch
        self.contents = contents
        self.paused = paused
        self._plans: dict[tuple[int, Thread], _Plan] = {}
        self._verdicts: dict[tuple[int, int, str | None], list[str]] = {}
        self._held: dict[tuple[Party, Party], list[str]] = {}
        self._known: dict[str, int] = {}
        self._threads: dict[str, Thread] = {}

    def file(self) -> list[Report]:
        db, letters, tag = self.db, self.batch.letters, self.peer.tag
        if not letters:
            return []
        wanted = texts([letter[0] for letter in letters])
        self._known = db.sql.mapping("SELECT id, message FROM arrivals WHERE id IN carray(?)", wanted)
        self._threads = threads.load(db, {letter[4] for letter in letters if letter[4]})
        for letter in letters:
            id, parcel, thread = letter[0], letter[1], self._threads[letter[4]] if letter[4] else threads.NEW
            plan = self._plans.get((parcel, thread)) or self._plan(parcel, thread)
            if plan.is_forged or id[ids.DIGITS :] != tag:
                for spot in plan.spots:
                    self._say(REFUSED, spot.place.slot, "a machine may send only its own mailboxes' mail", id)
            elif id in self._known:
                self._file_again(letter, plan)
            else:
                self._file(letter, plan, plan.spots, 0)
        self._finish()
        return [
            Report(State(state), slot, reason and reason[:MAX_REASON], some)
            for (state, slot, reason), some in self._verdicts.items()
        ]

    def _plan(self, index: int, thread: Thread) -> _Plan:
        parcel, envelope = self._open(index)
        sender = envelope.sender
        is_forged = sender.machine != self.peer.tag or envelope.kind != "mail" or sender.name == PRODUCT
        envelope = self._bind(envelope, thread)
        spots = Filing(self.db, envelope, thread.holders, None, self.peer).spots(sorted(set(parcel.slots)))
        plan = _Plan(envelope, spots, thread.after(envelope), is_forged or sender.incarnation is None)
        self._plans[index, thread] = plan
        return plan

    def _open(self, index: int) -> tuple[Parcel, Envelope]:
        try:
            parcel = self.batch.parcels[index]
            envelope = envelopes.decode(parcel.envelope)
        except (IndexError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadFrame(f"bad parcel: {error}") from None
        if not parcel.slots or max(parcel.slots) >= len(envelope.recipients):
            raise BadFrame("bad parcel: no such slot")
        is_whole = all(f.hash in self.contents and len(self.contents[f.hash]) == f.size for f in envelope.files)
        if not is_whole or sum(file.size for file in envelope.files) > MAX_FILE_BYTES:
            raise BadFrame("a file is missing, or is not of its stated size")
        return parcel, envelope

    def _bind(self, envelope: Envelope, thread: Thread) -> Envelope:
        """Give each bare name of ours its incarnation: the one that is in the thread, else the one here now."""
        directory = self.db.directory

        def bound(party: Party) -> Party:
            if party.incarnation is not None or party.machine not in directory.own_tags:
                return party
            for other in thread.circle.everyone:
                if (other.machine, other.name) == (party.machine, party.name) and other.incarnation:
                    return other
            box = directory.named.get(party.name)
            return party if box is None or box.private else directory.party(box)

        return replace(envelope, to=tuple(map(bound, envelope.to)), cc=tuple(map(bound, envelope.cc)))

    def _file_again(self, letter: Letter, plan: _Plan) -> None:
        """Repeat the verdict on each copy that came before. Others were deferred then, and are new."""
        number = self._known[letter[0]]
        rows = self.db.sql.rows("SELECT slot, state, reason FROM copies WHERE message = ?", number)
        before = {slot: (state, reason) for slot, state, reason in rows}
        fresh = []
        for spot in plan.spots:
            if found := before.get(spot.place.slot):
                self._say(found[0], spot.place.slot, found[1], letter[0])
            else:
                fresh.append(replace(spot, shadows=tuple(p for p in spot.shadows if p.slot not in before)))
        self._file(letter, plan, fresh, number)

    def _file(self, letter: Letter, plan: _Plan, spots: list[Spot], known: int) -> None:
        db, id, thread = self.db, letter[0], letter[4]
        size = size_of(letter[6])
        number = 0
        refused: list[tuple[Place, str]] = []
        for spot in spots:
            place = spot.place
            if deferral := self._deferral(spot):
                self._say(QUEUED, place.slot, deferral, id)
            elif spot.refusal or size > db.settings.max_body:
                reason = spot.refusal or f"the body is {size:,} bytes; max_body there is {db.settings.max_body:,}"
                refused.append(
                    (
                        replace(place, box=0, via=0, flags=place.flags | WITHHELD, state=REFUSED, lane=None),
                        reason,
                    )
                )
            else:
                number = number or self._store(letter, plan, size, known)
                for each in (place, *spot.shadows) if spot.shadows else (place,):
                    db.copies.add(as_answer(db, each, thread, plan.envelope) if thread else each, number)
                    if known:
                        db.copies.reposition(number, each.slot, db.next_number())
                        db.reindex([number])
                self._say(place.state, place.slot, None, id)
                if place.state == HELD:
                    self._held.setdefault((plan.envelope.sender, plan.envelope.recipients[place.slot]), []).append(id)
                elif thread or plan.envelope.marker is not None:
                    self._join_thread(id, thread, plan)
        for place, reason in refused:
            number = number or known or self._note_arrival(id, db.next_number())
            db.copies.add(place, number)
            db.sql.write("UPDATE copies SET reason = ? WHERE message = ? AND slot = ?", reason, number, place.slot)
            self.peer.stored_bytes += ROW_BYTES
            self._say(REFUSED, place.slot, reason, id)

    def _deferral(self, spot: Spot) -> str | None:
        db, paused = self.db, self.paused
        if EVERYONE in paused or self.peer.stored_bytes >= db.settings.max_peer_bytes or not db.has_space():
            paused[EVERYONE] = 0
            cause = "your mail there has reached max_peer_bytes" if db.has_space() else "its disk is full"
            return f"{db.directory.me.name} has no room: {cause}"
        if spot.inbox is not None and (paused or spot.inbox.mail >= db.settings.max_unread):
            recipient = spot.place.via or spot.place.box
            if recipient in paused or spot.inbox.mail >= db.settings.max_unread:
                paused.setdefault(recipient, spot.place.box)
                return f"its inbox is full: max_unread is {db.settings.max_unread:,}"
        return None

    def _store(self, letter: Letter, plan: _Plan, size: int, known: int) -> int:
        db = self.db
        if known and db.sql.rows("SELECT 1 FROM messages WHERE number = ?", known):
            return known
        if plan.stored is None:
            changes = db.sql.changes
            plan.stored = db.envelopes.intern(plan.envelope)
            self.peer.stored_bytes += len(plan.stored.data) * (db.sql.changes != changes)
        id, _, sent_at, subject, thread, reply_to, body = letter
        number = db.add_message(id, plan.stored.id, sent_at, subject, thread, reply_to, body)
        if known:  # all its earlier copies were refused, or it has been pruned
            db.sql.write("UPDATE copies SET message = ? WHERE message = ?", number, known)
            db.sql.write("DELETE FROM arrivals WHERE id = ?", id)
        if plan.envelope.files:
            files.attach(db, number, plan.envelope.files, self.contents)
        self.peer.stored_bytes += weight(size, subject, plan.envelope)
        db.live.stored += 1
        return self._note_arrival(id, number)

    def _note_arrival(self, id: str, number: int) -> int:
        self.db.sql.hold("arrivals", (id, number))
        self._known[id] = number
        return number

    def _join_thread(self, id: str, thread: str | None, plan: _Plan) -> None:
        db = self.db
        if plan.envelope.marker is not None:
            threads.claim_marker(db, plan.envelope.marker, id, id)
        if thread is not None:
            db.events.threads.add(thread)
            if self._threads[thread] is threads.NEW:  # its root may have come earlier in this batch
                after = threads.get(db, thread).after(plan.envelope)
            else:
                after = plan.thread
            if after != self._threads[thread]:
                self._threads[thread] = after
                threads.save(db, thread, after)

    def _say(self, state: int, slot: int, reason: str | None, id: str) -> None:
        try:
            self._verdicts[state, slot, reason].append(id)
        except KeyError:
            self._verdicts[state, slot, reason] = [id]

    def _finish(self) -> None:
        address = self.db.directory.address
        for (sender, recipient), held in self._held.items():
            outcomes.tell_owner(
                self.db, "held", notices.held(self.peer.person, address(sender), address(recipient), held)
            )


def weight(body_bytes: int, subject: str | None, envelope: Envelope) -> int:
    """What a message takes from its machine's allowance, and gives back when it is pruned."""
    size = ROW_BYTES + body_bytes + len(subject or "")
    return size + sum(file.size for file in envelope.files) if envelope.files else size
