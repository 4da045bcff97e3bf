from functools import cache

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailbox.model import roster
from mailbox.model.roster import Admission, Removal, Roster, Whereabouts
from mailbox.net.identity import Identity, genuine


@cache
def key(name):
    return Identity(name.encode().ljust(32))


def admit(inviter, newcomer, person=..., machine=None):
    new = key(newcomer)
    consent = new.sign(roster.consent_to(key(inviter).fingerprint))
    person = f"{newcomer}-owner" if person is ... else person
    return roster.sign(key(inviter), Admission(new.key, new.certificate, consent, machine or newcomer, person))


def remove(remover, target, known):
    """A removal made by a machine that holds the records `known`."""
    standing = Roster(FOUNDING.hash, [FOUNDING, *known]).standing(key(target).fingerprint)
    return roster.sign(key(remover), Removal(key(target).fingerprint, standing))


FOUNDING = admit("a", "a")
TEAM = [admit("a", "b"), admit("a", "c"), admit("b", "d")]


def team(*records):
    return Roster(FOUNDING.hash, [FOUNDING, *records])


def members(*records):
    return "".join(sorted(seat.name for seat in team(*records).members()))


def seat(name, *records):
    return team(*records).seats[key(name).fingerprint]


def test_anyones_admission_joins_the_whole_team_and_a_strangers_does_not():
    assert members(*TEAM, admit("x", "y")) == "abcd"


def test_those_that_a_removed_machine_admitted_before_stay():
    assert members(*TEAM, remove("a", "b", TEAM)) == "acd"


def test_what_a_removed_machine_signs_unbeknown_to_its_remover_is_void():
    later = [admit("b", "x"), admit("x", "y"), remove("b", "c", TEAM)]
    later.append(remove("y", "d", TEAM + later))
    assert members(*TEAM, *later, remove("a", "b", TEAM)) == "acd"


def test_a_removal_is_final_for_that_key():
    assert members(*TEAM, remove("a", "b", TEAM), admit("c", "b")) == "acd"


def test_two_machines_that_remove_each_other_are_both_out_and_take_nobody_with_them():
    assert members(*TEAM, remove("b", "c", TEAM), remove("c", "b", TEAM), remove("c", "a", TEAM)) == "ad"


def test_the_team_outlives_its_founder():
    assert members(*TEAM, remove("a", "a", TEAM)) == "bcd"


def test_in_a_clash_of_machine_names_the_lower_fingerprint_keeps_it():
    records = [*TEAM, admit("b", "x", machine="mini"), admit("c", "y", machine="mini")]
    lower, higher = sorted("xy", key=lambda name: key(name).fingerprint)
    assert (seat(lower, *records).name, seat(higher, *records).name) == ("mini", "mini-2")


def test_a_machine_admitted_as_the_inviters_own_has_its_person():
    records = [*TEAM, admit("b", "x", person=None)]
    assert (seat("x", *records).person, seat("x", *records).person_tag) == ("b-owner", seat("b", *records).person_tag)


@given(st.sampled_from("acd"), st.sampled_from("uvwxyz"))
def test_a_member_cannot_admit_a_machine_as_another_person(victim, newcomer):
    records = [*TEAM, admit("b", newcomer, person=f"{victim}-owner")]
    assert seat(newcomer, *records).person != f"{victim}-owner"
    assert seat(newcomer, *records).person_tag != seat(victim, *records).person_tag
    assert seat("a", *records).person == "a-owner"


def test_only_the_newest_address_is_kept():
    moves = [roster.sign(key("b"), Whereabouts(version, (f"host{version}:1",))) for version in (2, 3, 1)]
    assert seat("b", *TEAM, *moves).addresses == ("host3:1",)
    assert len(team(*TEAM, *moves).records) == 5


def test_a_removed_machine_can_verify_its_removal_from_the_proof_alone():
    records = [*TEAM, admit("c", "x")]
    records.append(remove("x", "d", records))
    proof = genuine(team(*records).proof_of_removal(key("d").fingerprint))
    as_d_sees_it = team(TEAM[0], TEAM[2], *proof)
    assert not as_d_sees_it.seats[key("d").fingerprint].member
    assert as_d_sees_it.remover(key("d").fingerprint) == "x"


def test_a_record_that_was_altered_or_lacks_consent_is_not_genuine():
    honest = admit("a", "b")
    without_consent = roster.sign(key("c"), honest.statement)
    with_anothers_certificate = roster.sign(key("a"), replace(honest.statement, certificate=key("c").certificate))
    altered = replace(honest.signed, body=honest.signed.body.replace(b"b-owner", b"a-owner"))
    assert genuine([honest.signed, without_consent.signed, with_anothers_certificate.signed, altered]) == [honest]


@st.composite
def histories(draw):
    """Records made by machines that each knew only some of what came before."""
    records = []
    for _ in range(draw(st.integers(0, 12))):
        signer, other = draw(st.sampled_from("abcdef")), draw(st.sampled_from("abcdef"))
        if draw(st.booleans()):
            records.append(admit(signer, other, draw(st.sampled_from([None, "p", "q"])), draw(st.sampled_from("mn"))))
        else:
            records.append(remove(signer, other, records[: draw(st.integers(0, len(records)))]))
    return records, draw(st.permutations(records))


@given(histories())
def test_the_same_records_give_the_same_roster_with_no_name_twice(history):
    one, other = (team(*records) for records in history)
    assert one.seats == other.seats == team(*one.records.values()).seats
    assert len({each.name for each in one.members()}) == len(one.members())
    assert len({each.person for each in one.members()}) == len({each.person_tag for each in one.members()})
