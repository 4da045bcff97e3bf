"""Storing mail that was written here."""

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from mailbox.errors import BadInput, MailboxError
from mailbox.model import mail
from mailbox.model.mail import Attachment, Draft
from mailbox.model.mailboxes import Box
from mailbox.model.names import quoted
from mailbox.model.states import FILED, QUEUED, READ, REFUSED, REPLIED
from mailbox.store import files, outcomes, planning, status, threads
from mailbox.store.copies import WITHHELD, Place
from mailbox.store.db import Db, no_such_message
from mailbox.store.envelopes import encode
from mailbox.store.events import Claim
from mailbox.store.filing import Spot, as_answer
from mailbox.store.planning import Plan
from mailbox.store.sql import numbers
from mailbox.store.status import Failure, Results
from mailbox.store.threads import Thread

_first_results = msgspec.msgpack.Decoder(list[int | Failure]).decode


def send(
    db: Db,
    box: int,
    drafts: list[Draft],
    token: str | None = None,
    again: bool = False,
    claim: Claim | None = None,
) -> Results:
    """A draft that is refused outright leaves nothing behind, and does not stop the others."""
    author = db.directory.acting(box)
    if again and (first := db.sql.value("SELECT results FROM tokens WHERE token = ?", token)):
        return _present_results(db, _first_results(first), claim)
    batch = _Batch(db, author, claim)
    results = batch.send(drafts)
    if token is not None and not all(isinstance(each, dict) for each in batch.stored):
        db.sql.hold("tokens", (token, encode(batch.stored)))
    return results if batch.went_as_planned else _present_results(db, batch.stored, claim)


def record_typed(db: Db, session: int, body: str) -> list[str]:
    """A line that the owner typed into an agent's main session is a root to that agent, already read."""
    directory = db.directory
    agents = [agent for agent in directory.agents.values() if agent.main == directory.acting(session).id]
    sent = send(db, directory.own.owner, [Draft(body, directory.address_of(agent)) for agent in agents])
    ids = [result[0] for result in sent.results if isinstance(result, tuple)]
    if ids:
        outcomes.advance(db, db.copies.select(db.locate(ids), "box = ?", session), READ)
    return ids


def _present_results(db: Db, stored: list[int | Failure], claim: Claim | None) -> Results:
    template = db.id_template
    wanted = [(each, template % each) if isinstance(each, int) else each for each in stored]
    if claim is not None and wanted and isinstance(wanted[0], tuple):
        db.live.claim(claim, *wanted[0])
    return status.of_numbers(db, wanted)


class _Batch:
    def __init__(self, db: Db, author: Box, claim: Claim | None) -> None:
        self.db = db
        self.author = author
        self.claim = claim
        self.stored: list[int | Failure] = []
        self.went_as_planned = True
        self._parents: dict[str, tuple[int, int, str]] = {}  # number, envelope and thread, by id
        self._threads: dict[str, Thread] = {}
        self._answered: dict[int, list[int]] = {}  # by the agent spoken for
        self._refused: dict[tuple[Place, str], list[int]] = {}

    def send(self, drafts: list[Draft]) -> Results:
        db, stored = self.db, self.stored
        self._load_parents({draft.reply_to for draft in drafts if draft.reply_to is not None})
        template, sent_at = db.id_template, int(db.now * 1000)
        sure_to_fit, max_unread = db.settings.max_body // 4, db.settings.max_unread
        has_space, asks = db.has_space(), db.live.asks
        results: list[tuple[str, str | None, int] | Failure] = []
        plans: dict[Plan, int] = {}
        for draft in drafts:
            try:
                if draft.key is not None and (first := self._first_with_key(draft)):
                    stored.append(first)
                    self.went_as_planned = False
                    continue
                if not has_space:
                    db.require_space()
                if len(draft.body) > sure_to_fit:
                    mail.check_body(draft.body, db.settings.max_body)
                if draft.subject is not None:
                    mail.check_length("subject", draft.subject, mail.MAX_SUBJECT)
                attachments = _attachments(draft) if draft.files else ()
                if draft.reply_to is None and draft.to_marker is None:
                    plan, thread, reply_to = (
                        planning.for_draft(db, self.author, draft, files=attachments),
                        None,
                        None,
                    )
                else:
                    plan, thread, reply_to = self._plan_reply(draft, attachments)
            except MailboxError as error:
                stored.append(status.failure(error))
                results.append(status.failure(error))
                continue
            number = db.add_message(None, plan.stored.id, sent_at, draft.subject, thread, reply_to, draft.body)
            id = template % number
            for spot in plan.spots:
                if spot.refusal or (spot.inbox is not None and spot.inbox.mail >= max_unread):
                    self._refuse(spot, number)
                    continue
                envelope = plan.stored.envelope
                db.copies.add(as_answer(db, spot.place, thread, envelope) if thread and asks else spot.place, number)
                for shadow in spot.shadows:
                    db.copies.add(shadow, number)
            if attachments or draft.key is not None or draft.marker is not None:
                self._store_extras(draft, number, id, attachments)
            stored.append(number)
            results.append((id, thread, plans.setdefault(plan, len(plans))))
        self._finish()
        return Results(results, [plan.outcome for plan in plans])

    def _finish(self) -> None:
        db = self.db
        db.live.stored += len(self.stored)
        if self.claim is not None and self.stored and isinstance(first := self.stored[0], int):
            db.live.claim(self.claim, first, db.id_template % first)
        for (place, reason), messages in self._refused.items():
            outcomes.advance(db, [(place, messages)], REFUSED, reason)
        for agent, parents in self._answered.items():
            mine = "(box = ? AND NOT flags & ?) OR (via = ? AND state = ?)"
            groups = db.copies.select(parents, mine, self.author.id, WITHHELD, agent or -1, READ)
            db.live.read += sum(len(messages) for place, messages in groups if place.state == FILED)
            outcomes.advance(db, groups, REPLIED)

    def _refuse(self, spot: Spot, number: int) -> None:
        reason = spot.refusal or f"its inbox is full: max_unread is {self.db.settings.max_unread:,}"
        place = replace(spot.place, box=0, via=0, flags=spot.place.flags | WITHHELD, state=QUEUED, lane=None)
        self.db.copies.add(place, number)
        self._refused.setdefault((place, reason), []).append(number)
        self.went_as_planned = False

    def _load_parents(self, ids: set[str]) -> None:
        if not ids:
            return
        db, wanted = self.db, list(ids)
        named = dict(zip(db.locate(wanted), wanted, strict=True))
        rows = db.sql.rows("SELECT number, envelope, thread FROM messages WHERE number IN carray(?)", numbers(named))
        found = {named[number]: (number, envelope, thread or named[number]) for number, envelope, thread in rows}
        self._parents |= found
        self._threads |= threads.load(db, {parent[2] for parent in found.values()} - self._threads.keys())

    def _plan_reply(self, draft: Draft, attachments: tuple[Attachment, ...]) -> tuple[Plan, str, str]:
        db, reply_to = self.db, draft.reply_to
        if reply_to is None:
            reply_to = threads.marked(db, draft.to_marker or "")
            self._load_parents({reply_to})
        if reply_to not in self._parents:
            raise no_such_message(reply_to)
        parent, envelope, thread_id = self._parents[reply_to]
        thread = self._threads[thread_id]
        plan = planning.for_draft(db, self.author, draft, envelope, thread, attachments)
        if plan.thread != thread:
            self._threads[thread_id] = plan.thread
            threads.save(db, thread_id, plan.thread)
        self._answered.setdefault(plan.agent, []).append(parent)
        db.events.threads.add(thread_id)
        return plan, thread_id, reply_to

    def _first_with_key(self, draft: Draft) -> int | None:
        db = self.db
        mail.check_length("key", draft.key)
        rows = db.sql.aside(
            "SELECT digest, message, id FROM keys WHERE box = ? AND key = ? AND used_at > ?",
            self.author.id,
            draft.key,
            db.now - db.settings.key_lifetime,
        )
        if not rows:
            return None
        digest, message, id = rows[0]
        if digest != _digest(draft):
            raise BadInput(f"the key {quoted(draft.key or '')} was used for {id}, which has other content")
        return int(message)

    def _store_extras(self, draft: Draft, number: int, id: str, attachments: tuple[Attachment, ...]) -> None:
        db = self.db
        if draft.key is not None:
            row = self.author.id, draft.key, _digest(draft), number, id, db.now
            db.sql.write_aside("REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)", *row)
        if draft.marker is not None:
            threads.claim_marker(db, draft.marker, id, id)
        contents = {file.hash: upload.data for file, upload in zip(attachments, draft.files, strict=True)}
        files.attach(db, number, attachments, contents)


def _attachments(draft: Draft) -> tuple[Attachment, ...]:
    mail.check_files([len(upload.data) for upload in draft.files])
    for upload in draft.files:
        mail.check_length("file name", upload.name)
    return tuple(Attachment(upload.name, len(upload.data), files.digest(upload.data)) for upload in draft.files)


def _digest(draft: Draft) -> bytes:
    return blake3(encode(draft)).digest(16)
