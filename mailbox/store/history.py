"""Looking at stored mail. Before a query that needs the index, the caller has it brought up to date."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from mailbox.errors import BadInput, Unknown
from mailbox.model import ids, names
from mailbox.model.mail import Party, check_label
from mailbox.protocol import local
from mailbox.store import index, pages, reading, threads
from mailbox.store.db import Db, no_such_message
from mailbox.store.pages import ENVELOPE, ID, LISTING_BYTES, NUMBER, REPLY_TO, Page
from mailbox.store.sql import Row

_MAX_WORDS = 1000


def unread(db: Db, viewer: int, limit: int) -> Page:
    rows = reading.unread(db, db.directory.acting(viewer).id, 0, limit, LISTING_BYTES)
    return pages.page(db, rows, db.copies.tally(viewer).total - len(rows))


def show(db: Db, viewer: int, id: str | None, marker: str | None) -> Page:
    if id is None:
        id = threads.marked(db, marker or "")
    (message,) = db.locate([id])
    if not _may_read(db, viewer, message, _takes_part(db, viewer, thread_of(db, id))):
        raise no_such_message(id, f"for {db.directory.address_of(db.directory.acting(viewer))}")
    return pages.page(db, pages.fetch(db, [message]))


def thread_of(db: Db, id: str) -> str:
    """The thread of a message. A thread whose root is not stored here is still known by its id."""
    rows = db.sql.rows("SELECT thread FROM messages WHERE number = ?", db.locate([id])[0])
    if rows:
        return rows[0][0] or id
    if ids.is_id(id) and threads.get(db, id).has_row:
        return id
    raise no_such_message(id)


def mark(db: Db, viewer: int, id: str, marker: str) -> str:
    check_label("marker", marker)
    show(db, viewer, id, None)
    threads.claim_marker(db, marker, db.id_template % db.next_number(), id)
    return threads.marked(db, marker)


def log_needs_index(db: Db, viewer: int, request: local.Log) -> bool:
    return request.party is not None or not pages.is_owner(db, viewer)


def log(db: Db, viewer: int, request: local.Log) -> Page:
    floor = max(request.after or 0, ids.number_at(request.since or 0))
    newest_first = request.after is None
    if log_needs_index(db, viewer, request):
        tags = _scope(db, viewer)
        if request.party is not None:
            tags.append(_party(db, request.party, "f", "p"))
        found, through = _match(db, _tagged(tags), floor, request.limit + 1, newest_first), db.indexed
    else:
        statement = f"SELECT number FROM messages WHERE number > ? ORDER BY number {'DESC' * newest_first} LIMIT ?"
        found, through = [number for (number,) in db.sql.rows(statement, floor, request.limit + 1)], db.newest
    return _listing(db, found, request.limit, newest_first, max(floor, through))


def received(db: Db, viewer: int, limit: int) -> Page:
    """Needs the index."""
    tag = index.received(db.directory.acting(viewer).id)
    return _listing(db, _match(db, _tagged([tag]), 0, limit + 1, True), limit, True, db.indexed)


def first_answer(db: Db, viewer: int, question: str) -> Page:
    """Whether read or not. Needs the index."""
    for message in _match(db, _tagged([index.in_thread(question), index.received(viewer)]), 0, -1, False):
        (row,) = pages.fetch(db, [message])
        if not db.envelopes[row[ENVELOPE]].envelope.fyi:
            return pages.page(db, [row])
    return pages.EMPTY


def search(db: Db, viewer: int, request: local.Search) -> Page:
    """Needs the index."""
    words = [word for word in request.words.replace("\0", " ").split() if any(map(str.isalnum, word))]
    tags = _scope(db, viewer)
    if request.sender is not None:
        tags.append(_party(db, request.sender, "f"))
    if not words:
        return pages.EMPTY
    phrases = " ".join(
        '"' + index.spaced(word).replace('"', '""') + '"' for word in list(dict.fromkeys(words))[:_MAX_WORDS]
    )
    text = f"{{subject body}} : ({phrases})"
    floor, limit = ids.number_at(request.since or 0), request.limit + 1

    def query(more_tags: list[str]) -> str:
        return f"{text} AND {_tagged(tags + more_tags)}" if tags or more_tags else text

    if request.thread is None:
        found = _match(db, query([]), floor, limit, True)
    else:
        thread = thread_of(db, request.thread)
        (root,) = db.locate([thread])
        found = _match(db, query([index.in_thread(thread)]), floor, limit, True)
        found += _match(db, query([]), max(floor, root - 1), 1, True, through=root)
    rows = pages.fetch(db, found[: request.limit])
    return pages.page(db, rows, len(found) - len(rows))


def thread(db: Db, viewer: int, id: str, request: local.Thread) -> Page:
    """Needs the index."""
    takes_part = _takes_part(db, viewer, id)
    after, newest_first = request.after or 0, request.after is None
    root = [number for number in db.locate([id]) if after < number <= db.indexed]

    def visible(messages: Iterable[int]) -> list[int]:
        return list(islice((n for n in messages if _may_read(db, viewer, n, takes_part)), request.limit + 1))

    with db.sql.scan(_matching(newest_first), _tagged([index.in_thread(id)]), after, db.indexed, -1) as rows:
        replies = visible(number for (number,) in rows)
    found = sorted(replies + visible(root), reverse=newest_first)
    if not found and not takes_part and not pages.is_owner(db, viewer):
        raise Unknown(f"{db.directory.address_of(db.directory.acting(viewer))} is not in the thread {id}")
    page = _listing(db, found, request.limit, newest_first, max(after, db.indexed))
    page.rows = _in_causal_order(page.rows)
    return page


def recent_threads(db: Db, viewer: int, limit: int) -> dict[str, Any]:
    """Needs the index."""
    box = index.MACHINE if pages.is_owner(db, viewer) else viewer
    last = db.sql.mapping("SELECT thread, last FROM activity WHERE box = ? ORDER BY last DESC LIMIT ?", box, limit + 1)
    for root in _match(db, _tagged([index.has_root(box)]), 0, limit + 1, True):
        id = db.sql.value("SELECT coalesce(id, printf(?, number)) FROM messages WHERE number = ?", db.id_template, root)
        last.setdefault(id, root)
    newest = sorted(last, key=last.__getitem__, reverse=True)
    known = threads.load(db, newest[:limit])
    summaries = [_summary(db, viewer, id, known[id], last[id]) for id in newest[:limit]]
    return {"threads": summaries, "more": len(newest) - len(summaries)}


def _summary(db: Db, viewer: int, id: str, thread: threads.Thread, last: int) -> dict[str, Any]:
    directory, circle = db.directory, thread.circle
    heads = "SELECT coalesce(subject, substr(ltrim(body), 1, 100)) FROM messages WHERE number = ?"
    (root,) = db.locate([id])
    subject = db.sql.value(heads, root) if _may_read(db, viewer, root, True) else None
    holders = [(directory.living(agent), directory.living(holder)) for agent, holder in thread.holders.items()]
    return {
        "thread": id,
        "subject": ((subject or db.sql.value(heads, last) or "").strip().splitlines() or [""])[0],
        "to": [directory.address(party) for party in circle.to],
        "cc": [directory.address(party) for party in circle.cc],
        "holders": {directory.address_of(a): directory.address_of(h) for a, h in holders if a and h},
        "last_at": ids.time_of(last),
    }


def _takes_part(db: Db, viewer: int, id: str) -> bool:
    thread = threads.get(db, id)
    holders = thread.holders
    here = [box for party in thread.circle.everyone if (box := db.directory.box_of(party))]
    return any(viewer in (box.id, box.main, holders.get(box.id)) for box in here)


def _may_read(db: Db, viewer: int, message: int, takes_part: bool) -> bool:
    """A participant may also read what was said openly in the thread before it joined."""
    if pages.may_see(db, viewer, message):
        return True
    envelope = db.sql.value("SELECT envelope FROM messages WHERE number = ?", message) if takes_part else None
    if envelope is None:
        return False
    stored = db.envelopes[envelope]
    is_open = stored.envelope.kind == "mail" and not stored.envelope.private and pages.is_accepted(db, stored, message)
    # Any copy of its own is one that is held, or was rejected.
    return is_open and not db.sql.rows("SELECT 1 FROM copies WHERE message = ? AND box = ?", message, viewer)


def _in_causal_order(rows: list[Row]) -> list[Row]:
    """By id, which every machine agrees on; but after the message answered, whatever the clocks said."""
    keys: dict[str, tuple[str, int, str]] = {}
    for row in rows:
        id, parent = row[ID], keys.get(row[REPLY_TO])
        keys[id] = (parent[0], parent[1] + 1, id) if parent and parent[0] > id else (id, 0, id)
    return sorted(rows, key=lambda row: keys[row[ID]])


def _scope(db: Db, viewer: int) -> list[str]:
    return [] if pages.is_owner(db, viewer) else [index.has(viewer)]


def _party(db: Db, typed: str, *prefixes: str) -> str:
    """A query for mail with a mailbox of that name, past or present."""
    directory, address = db.directory, names.parse(typed)
    if isinstance(address, names.Group):
        raise BadInput(f"{address} is a group; name one mailbox")
    machines = [
        m for m in directory.machines.values() if address.machine in (None, (directory.me if m.mine else m).name)
    ]
    if not machines:
        directory.machine(address.machine or "")
    parties = [Party(machine.tag, address.name) for machine in machines]
    parties += [
        Party(machine.tag, listing.name, listing.incarnation)
        for machine in machines
        if (listing := directory.listed(machine, address.name))
    ]
    tags = dict.fromkeys(tag for party in parties for prefix in prefixes for tag in index.party_tags(prefix, party))
    return f"({' OR '.join(tags)})"


def _tagged(tags: list[str]) -> str:
    return f"tags : ({' AND '.join(tags)})"


def _matching(newest_first: bool) -> str:
    return f"SELECT rowid FROM search(?) WHERE rowid > ? AND rowid <= ? ORDER BY rowid {'DESC' * newest_first} LIMIT ?"


def _match(db: Db, query: str, after: int, limit: int, newest_first: bool, through: int = 2**62) -> list[int]:
    return [number for (number,) in db.sql.rows(_matching(newest_first), query, after, through, limit)]


def _listing(db: Db, found: list[int], limit: int, newest_first: bool, seen_through: int) -> Page:
    """A page, oldest first, of up to `limit` of the messages found."""
    rows = pages.fetch(db, found[:limit])
    more = len(found) - len(rows)
    if newest_first:
        rows.reverse()
    return pages.page(db, rows, more, rows[-1][NUMBER] if more and rows and not newest_first else seen_through)
