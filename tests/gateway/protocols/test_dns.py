"""The gateway's reading and answering of queries, held against dnspython's."""

import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdatatype
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellglass.gateway.protocols.dns import read_query

LONGEST = [b"a" * 63] * 3 + [b"b" * 61]
LABELS = st.lists(st.binary(min_size=1, max_size=60), max_size=4) | st.just(LONGEST)


def wire_of(labels):
    return b"\0\1\1\0\0\1" + bytes(6) + b"".join(bytes([len(label)]) + label for label in labels) + b"\0\0\1\0\1"


@given(LABELS, st.sampled_from([1, 28]) | st.integers(0, 65535), st.sampled_from([0, dns.flags.RD]), st.booleans())
def test_a_query_is_read_and_answered_as_a_resolver_expects(labels, kind, flags, exists):
    asked = dns.message.make_query(dns.name.Name([*labels, b""]), kind, flags=flags, use_edns=exists)
    query = read_query(asked.to_wire())
    assert query.name.encode(errors="surrogateescape") == (b".".join(labels) or b".")
    assert (query.kind, query.is_internet) == (dns.rdatatype.to_text(kind), True)
    address = {1: "29.19.0.1", 28: "3000:19::1"}.get(kind, "") * exists
    reply = dns.message.from_wire(query.reply(address, exists=exists))
    assert asked.is_response(reply)
    assert reply.flags & ~15 == flags | dns.flags.QR | dns.flags.RA
    assert reply.rcode() == (dns.rcode.NOERROR if exists else dns.rcode.NXDOMAIN)
    assert [(one.name, one[0].address) for one in reply.answer] == [(asked.question[0].name, address)] * bool(address)


@pytest.mark.parametrize(
    "wire",
    [
        wire_of([b"a" * 64]),
        wire_of([*LONGEST[:3], b"b" * 62]),
        wire_of([b"a"]).replace(b"\0\1\1\0", b"\0\1\x81\0"),
        wire_of([b"a"]).replace(b"\1\0\0\1", b"\1\0\0\2", 1),
        wire_of([])[:12] + b"\xc0\x0c\0\1\0\1",
    ],
    ids=["long label", "long name", "response", "two questions", "pointer to itself"],
)
def test_what_is_not_one_whole_question_is_no_query(wire):
    assert read_query(wire) is None


def test_a_query_that_is_cut_anywhere_is_no_query():
    wire = wire_of([b"name", b"invalid"])
    assert [size for size in range(len(wire) + 1) if read_query(wire[:size])] == [len(wire)]
