import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailbox.errors import BadInput, MailboxError, Unknown
from mailbox.model.mail import Envelope, Party
from mailbox.model.routing import Circle, gather, joined, route

PARTIES = [Party(machine, f"p{n}", f"{n:016x}") for machine in ("aaaaaaa", "bbbbbbb") for n in range(4)]
ANN, BEN, CAT, DAN = PARTIES[:4]

parties = st.sampled_from(PARTIES)
some = st.lists(parties, max_size=4).map(tuple)
circles = st.builds(Circle, some, some)
envelopes = st.builds(Envelope, parties, some, some, broadcast=st.booleans())


@settings(max_examples=500)
@given(parties, circles, circles, st.none() | envelopes, circles, st.sampled_from([None, "only", "all"]), some)
def test_routing_reaches_nobody_twice_unasked_or_louder_than_asked(
    sender, named, members, parent, thread, scope, copied
):
    thread = joined(thread, parent) if parent else Circle()
    try:
        chosen = route(sender, named, members=members, parent=parent, thread=thread, scope=scope, copied=copied)
    except MailboxError:
        assert not {*named.everyone, *members.everyone, *copied} - {sender}
        return
    everyone = chosen.to + chosen.cc
    is_note_to_self = parent is not None and sender in parent.recipients and everyone == (sender,)
    assert len(set(everyone)) == len(everyone)
    assert sender not in everyone or sender in named.everyone or is_note_to_self
    assert set(everyone) <= {*named.everyone, *members.everyone, *thread.everyone, *copied}
    assert set(chosen.to) <= {*named.to, *members.to, *thread.to} or is_note_to_self
    assert set(named.everyone) <= set(everyone)
    if parent and not chosen.private:
        assert set(thread.everyone) - {sender} <= set(everyone)
    envelope = Envelope(sender, chosen.to, chosen.cc)
    assert [party for slot, party in enumerate(envelope.recipients) if envelope.wakes(slot)] == list(chosen.to)


@given(st.lists(envelopes, max_size=5).flatmap(lambda sent: st.tuples(st.just(sent), st.permutations(sent))))
def test_machines_agree_on_a_threads_participants_whatever_the_order_of_arrival(orders):
    results = []
    for order in orders:
        circle = Circle()
        for envelope in order:
            circle = joined(circle, envelope)
        results.append((set(circle.to), set(circle.cc)))
    assert results[0] == results[1]


def reply(sender, parent, **options):
    chosen = route(sender, Circle(), parent=parent, thread=joined(Circle(), parent), **options)
    return chosen.to, chosen.cc


def test_a_reply_goes_to_the_other_participants_in_their_roles():
    assert reply(BEN, Envelope(ANN, (BEN, CAT), (DAN,))) == ((ANN, CAT), (DAN,))


def test_only_narrows_a_reply_to_the_author():
    assert reply(BEN, Envelope(ANN, (BEN, CAT), (DAN,)), scope="only") == ((ANN,), ())


def test_a_reply_to_group_mail_goes_to_its_author_unless_all():
    broadcast = Envelope(ANN, (BEN, CAT), broadcast=True)
    assert reply(BEN, broadcast) == ((ANN,), ())
    assert reply(BEN, broadcast, scope="all") == ((ANN, CAT), ())


def test_a_bare_name_gives_way_to_its_incarnation():
    assert gather([Party(BEN.machine, BEN.name)], [BEN]) == Circle((BEN,))


def test_a_message_needs_a_recipient_and_has_at_most_a_thousand():
    with pytest.raises(BadInput, match="no recipient"):
        route(ANN, Circle())
    with pytest.raises(Unknown, match="nobody else"):
        reply(ANN, Envelope(ANN, ()))
    with pytest.raises(BadInput, match="limit is 1,000"):
        route(ANN, Circle(tuple(Party("aaaaaaa", f"n{n}") for n in range(1001))))
