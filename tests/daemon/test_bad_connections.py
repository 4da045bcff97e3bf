"""Garbage, oversized lines and silence, on the socket and on the port."""

import json
import random
import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from mailbox.client import Draft
from mailbox.home import Home
from mailbox.protocol import LOCAL_VERSION, MAX_LINE
from tests.daemon.desks import assert_no_more_mail, name_of, port_of, take_one

HELLO = {"op": "hello", "protocol": LOCAL_VERSION}


@pytest.fixture
def dial(a):
    """Connects to the machine's socket, or to its port."""
    with ExitStack() as sockets:

        def connect(port=False):
            sock = sockets.enter_context(socket.socket(socket.AF_INET if port else socket.AF_UNIX))
            sock.settimeout(30)
            if port:
                sock.connect(("127.0.0.1", port_of(a)))
            else:
                Home(a.home).at_socket(sock.connect)
            return sock

        yield connect


@pytest.fixture(autouse=True)
def _still_serving(a, b):
    yield
    assert_no_more_mail(b.open("bob"), a.open("alice"))


def line(**request):
    return json.dumps(request).encode() + b"\n"


def until_closed(sock, data=b""):
    heard = b""
    with suppress(ConnectionError):
        sock.sendall(data)
    with suppress(ConnectionError):
        while more := sock.recv(2**16):
            heard += more
    return heard


def answers(sock, data):
    sock.sendall(data)
    with sock.makefile("rb") as lines:
        return [json.loads(lines.readline()) for _ in range(data.count(b"\n"))]


@pytest.mark.parametrize(
    "first",
    [b"\n", b"\xff\xfe\0\n", b"GET / HTTP/1.1\r\n", b"[" * 50_000 + b"\n", line(op="who"), b"x" * 100_000],
    ids=["blank", "binary", "http", "nested", "no hello", "endless"],
)
def test_a_bad_greeting_gets_an_error_and_a_close(dial, first):
    assert json.loads(until_closed(dial(), first))["error"] == "bad_input"


def test_another_version_of_the_protocol_is_told_to_restart(dial):
    assert "restart" in json.loads(until_closed(dial(), line(op="hello", protocol=99)))["message"]


def test_bad_requests_are_answered_in_turn_and_unknown_fields_are_ignored(dial):
    bad = [
        b"{\n",
        line(**HELLO),
        line(op="dance"),
        line(op="receive", limit=0),
        line(op="receive", wait=-1),
        line(op="log", since=1e300),
        line(op="send", drafts=[{"to": "ann"}]),
        line(op="send", drafts=[], until="read"),
        line(op="send", drafts=[{"to": "ann", "body": "\ud800"}]),
        b'{"op": "who", "x": ' + b"[" * 100_000 + b"\n",
    ]
    welcome, *errors, last = answers(dial(), line(**HELLO, new=1) + b"".join(bad) + b'{"op": "who", "new": 1}\r\n')
    assert welcome["address"] == "ann@a" and last["mailboxes"]
    assert [answer["error"] for answer in errors] == ["bad_input"] * len(bad)


def test_an_oversized_line_is_refused(dial):
    heard = until_closed(dial(), line(**HELLO) + b"x" * (MAX_LINE + 2**20))
    assert "too long" in json.loads(heard.splitlines()[1])["message"]


def test_a_line_cut_short_sends_nothing(a, dial):
    alice, sock = a.open("alice"), dial()
    sock.sendall(line(**HELLO) + line(op="send", drafts=[{"to": alice.address, "body": "x"}])[:-1])
    sock.shutdown(socket.SHUT_WR)
    assert len(until_closed(sock).splitlines()) == 1 and alice.inbox() == []


def test_a_client_that_reads_no_answers_holds_up_nobody_and_loses_no_mail(a, dial):
    alice, sock = a.open("alice"), dial()
    alice.send_many(Draft(alice.address, str(number) * 2**20) for number in range(4))
    sock.sendall(line(**HELLO, name=name_of(alice)) + line(op="receive") + line(op="inbox") * 50)
    sock.recv(1)
    assert_no_more_mail(a.open("bob"), a.open("carol"))
    sock.close()
    assert take_one(alice).body[0] == "0"


@pytest.mark.parametrize(
    "data",
    [b"GET / HTTP/1.1\r\n\r\n", random.Random(0).randbytes(2**20), b"\x16\x03\x01\xff\xff" + bytes(2**16)],
    ids=["http", "noise", "oversized record"],
)
def test_garbage_on_the_port_gets_at_most_an_alert(dial, data):
    assert until_closed(dial(port=True), data)[:1] in (b"", b"\x15")


def tls(sock, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, newest
    return context.wrap_socket(sock)


def test_the_port_speaks_no_older_tls_and_serves_no_pages(dial):
    with pytest.raises(OSError):
        tls(dial(port=True), ssl.TLSVersion.TLSv1_2)
    for request in (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", b"\0garbage\r\n\r\n", b"GET /" + b"x" * 2**17):
        with tls(dial(port=True)) as sock, suppress(ssl.SSLError):
            assert b"200" not in until_closed(sock, request)


def test_silent_connections_are_closed_and_keep_no_member_out(a, dial, make_machine):
    local, handshaken = dial(), tls(dial(port=True))
    silent = [dial(port=True) for _ in range(100)]
    c = make_machine("c", "cat").start()
    c.join(a.machine)
    assert "hello" in json.loads(until_closed(local))["message"]
    with handshaken:
        assert {until_closed(sock) for sock in (*silent, handshaken)} == {b""}
