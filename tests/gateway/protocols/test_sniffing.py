import ssl
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.gateway.protocols.sniffing import client_hello, protocol_of, server_name

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)

STARTS = {
    b"GET / HTTP/1.1\r\n": "http1",
    b"\r\nget  /  http/1.0\n": "http1",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n": "http2",
    b"\x16\x03\x01": "tls",
    b"PING\r\n": "raw",
    b"SSH-2.0-x\r\nGET / HTTP/1.1\r\n": "raw",
    b"\0\1": "raw",
    b"POST /unfinished": None,
    b"PRI * HTTP/2.0\r\n": None,
}


def real_hello(name):
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def test_protocols_are_told_by_their_first_bytes():
    assert {start: protocol_of(start) for start in STARTS} == STARTS


def test_no_part_of_a_usual_start_is_taken_for_another_protocol():
    for start in (b"OPTIONS /a?b HTTP/1.1\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", real_hello("a.test")):
        assert {protocol_of(start[:size]) for size in range(len(start))} <= {None, protocol_of(start)}


@quick
@given(st.from_regex(r"[a-z]{1,20}\.test", fullmatch=True), st.integers(1, 600))
def test_the_server_name_is_found_however_the_hello_is_split(name, size):
    message = real_hello(name)[5:]
    parts = [message[at : at + size] for at in range(0, len(message), size)]
    records = b"".join(b"\x16\x03\x01" + len(part).to_bytes(2) + part for part in parts)
    assert server_name(client_hello(records)) == name
    assert client_hello(records[:-1]) is None


def test_a_connection_to_an_address_has_no_server_name():
    assert server_name(client_hello(real_hello("203.0.113.1"))) == ""


@quick
@given(st.binary(max_size=200))
def test_any_hello_gives_a_name_that_is_part_of_it(data):
    hello = client_hello(b"\x16\x03\x01" + len(data).to_bytes(2) + data + b"\x17")
    assert hello == data
    assert server_name(hello).encode(errors="surrogateescape") in data
