"""The client's decisions, with the daemon's side written out."""

import json

import pytest

from mailbox.client import DiskFull, OutcomeUnknown, operations
from mailbox.client.core import CONNECT, Conversation, Identity

WELCOME = {"incarnation": "0" * 16}
FULL = {"error": "disk_full", "message": "the disk is full"}


def send_meeting(answers, operation=operations.send):
    steps = operation(Conversation(Identity("alice")), "bob", "hello")
    step = next(steps)
    while True:
        if step is CONNECT or isinstance(step, float):
            step = steps.send(b"")
        elif isinstance(answer := answers.pop(0), OSError):
            step = steps.throw(answer)
        else:
            step = steps.send(json.dumps(answer).encode())


def test_a_first_try_that_is_refused_is_known_not_to_be_stored():
    with pytest.raises(DiskFull):
        send_meeting([WELCOME, FULL])


@pytest.mark.parametrize("afterwards", [[FULL], [WELCOME, FULL]])
def test_a_refusal_after_a_lost_answer_leaves_the_outcome_unknown(afterwards):
    with pytest.raises(OutcomeUnknown):
        send_meeting([WELCOME, ConnectionResetError(), *afterwards])


def test_an_ask_that_fails_once_its_question_is_stored_says_that_it_was_sent():
    stored = {"results": [["id", None, 0]], "outcomes": [[{"to": "bob@a", "state": "filed", "reason": None}]]}
    with pytest.raises(DiskFull) as caught:
        send_meeting([WELCOME, stored, FULL], operations.ask)
    assert caught.value.sent.id == "id"
