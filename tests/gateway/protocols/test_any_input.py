"""The protocol servers, fed seeded random input with no socket."""

import asyncio
import json
import random
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.capture.gaps import Gaps
from bellglass.gateway.journal import Journal
from bellglass.gateway.protocols import dns as names
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.protocols.http1 import serve_http1
from bellglass.gateway.protocols.http2 import serve_http2
from bellglass.gateway.protocols.websocket import serve_websocket
from bellglass.gateway.routing import Router
from bellglass.gateway.stream import Stream
from bellglass.spec.policy import Policy

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
sizes = st.integers(1, 200)
ROUTER = Router(Policy(), ())


class Played(Stream):
    def __init__(self, data, size):
        super().__init__(None)
        self.parts = (data[at : at + size] for at in range(0, len(data), size))

    async def _receive(self):
        return next(self.parts, b"")

    async def write(self, data):
        pass

    async def end(self):
        pass


@contextmanager
def new_journal():
    """Yield a journal, and a list that afterwards holds its lines, each with its `body`."""
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), []
        (folder / "payloads.bin").touch()
        journal = Journal(folder, Gaps(), 1 << 20, True, None)
        yield journal, lines
        journal.close()
        kept = (folder / "payloads.bin").read_bytes()
        for line in map(json.loads, (folder / "flows.jsonl").read_bytes().splitlines()):
            lines.append(line | {"body": b"".join(kept[at : at + size] for at, size in line.get("payload", ()))})


def play(serve, data, size, start=b""):
    """Return the journal's lines, the bytes that were left for the connection to record, and the kinds of gap."""

    async def session():
        stream = Played(data, size)
        stream.unread(start)
        await serve(Flow(journal, ROUTER, None, 1, "a.test", 80, ROUTER.route("a.test")), stream)
        return await stream.read() + b"".join(stream.parts)

    with new_journal() as (journal, lines):
        left = asyncio.run(session())
    return lines, left, {gap.kind for gap in journal.gaps.all()}


def request(chunks):
    body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    return b"PUT /p HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n" + body + b"0\r\n\r\n"


@quick
@given(st.lists(st.lists(st.binary(min_size=1), max_size=4), max_size=4), sizes)
def test_http1_bodies_come_out_whole_however_they_are_split(bodies, size):
    lines, left, gaps = play(serve_http1, b"".join(map(request, bodies)), size)
    assert ([line["body"] for line in lines], left, gaps) == ([b"".join(chunks) for chunks in bodies], b"", set())


@pytest.mark.parametrize("size", [1000, 40_000, 70_000, 1 << 20])
def test_bodies_of_stated_length_come_out_whole_and_so_does_what_follows(size):
    bodies = [random.Random(length).randbytes(length) for length in (200_000, 0, 5, 66_000)]
    sent = b"".join(
        b"PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n%b" % (len(one), one) for one in bodies
    )
    lines, left, gaps = play(serve_http1, sent + request([b"chunk"]) + b"\0word", size)
    assert ([line["body"] for line in lines], left, gaps) == ([*bodies, b"chunk"], b"\0word", set())


@quick
@given(st.integers(0, 160), st.sampled_from([b"", b";", b" ", b"\r\n", b"\0", b": ", b"\r\n "]), sizes)
def test_a_word_put_anywhere_in_http1_is_kept(at, before, size):
    sent = request([b"0123456789ab"]) * 2
    lines, left, gaps = play(serve_http1, sent[:at] + before + b"word" + sent[at:], size)
    assert "word" in str(lines) or b"word" in b"".join(line["body"] for line in lines) + left
    assert not gaps


def frame(kind, flags, stream, content):
    return len(content).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + content


POST = b"\x83\x86\x84\x01\x06a.test"
frames = st.builds(
    frame,
    st.integers(0, 11),
    st.sampled_from([0, 1, 4, 5, 8]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([b"", POST, bytes(4), bytes(8)]) | st.binary(max_size=12),
)


@quick
@given(st.lists(frames, max_size=5), sizes)
def test_http2_data_is_kept_after_any_frames(between, size):
    sent = frame(4, 0, 0, b"") + frame(1, 4, 1, POST) + b"".join(between) + frame(0, 1, 1, b"word")
    lines, left, gaps = play(serve_http2, sent, size, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert "word" in f"{lines}{left}"
    assert gaps <= {"traffic-unparsed"}


def test_http2_goes_on_after_the_frame_of_any_extension_and_keeps_its_content():
    extensions = b"".join(frame(kind, 0, 0, content) for kind in range(10, 256) for content in (bytes(4), b"\0\2ab"))
    sent = frame(4, 0, 0, b"") + extensions + frame(1, 4, 1, POST) + frame(0, 1, 1, b"word")
    lines, left, gaps = play(serve_http2, sent, 100, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert ({line["body"] for line in lines}, left, gaps) == ({b"word", b"\0\0\0\0\0\2ab" * 246}, b"", set())


@quick
@given(st.lists(st.binary(min_size=1, max_size=100), max_size=4), st.binary(max_size=9), sizes)
def test_websocket_messages_come_out_whole_whatever_follows(messages, junk, size):
    sent = b"".join(bytes([0x82, 0x80 | len(data), 7, 7, 7, 7, *(byte ^ 7 for byte in data)]) for data in messages)
    lines, _, gaps = play(lambda flow, stream: serve_websocket(flow, stream, None), sent + junk, size)
    assert [line["body"] for line in lines][: len(messages)] == messages
    assert gaps <= ({"traffic-unparsed"} if junk else set())


@quick
@given(
    st.binary(min_size=2, max_size=2),
    st.lists(st.binary(min_size=1, max_size=70), max_size=5),
    st.sampled_from([b"\0\1\0\1", b"\0\x1c\0\1"]) | st.binary(max_size=20),
)
def test_a_dns_query_is_answered_exactly_when_it_is_recorded(flags, labels, rest):
    wire = b"id" + flags + b"\0\1" + bytes(6) + b"".join(bytes([len(label)]) + label for label in labels) + b"\0" + rest
    with new_journal() as (journal, lines):
        reply = names.Names(journal, ROUTER).answer(1, 0.0, wire)
    recorded = [line["resource"].encode(errors="surrogateescape") for line in lines]
    assert recorded == ([b".".join(labels) or b"."] if reply else [])


def test_stand_in_addresses_are_reused_once_all_are_given_out(monkeypatch):
    monkeypatch.setattr(names, "STAND_INS", 2)
    with new_journal() as (journal, _):
        server = names.Names(journal, ROUTER)
        for label in (b"a", b"b", b"b", b"c"):
            server.answer(1, 0.0, b"id\1\0\0\1" + bytes(6) + b"\1" + label + b"\0\0\1\0\1")
    assert [server.host_at(f"29.19.0.{n}") for n in (1, 2, 3)] == ["c", "b", "29.19.0.3"]


def test_a_name_with_a_slash_does_not_pass_for_another_host_in_a_url():
    async def serve(flow, stream):
        flow.host = "good.test/.bad.test"
        await serve_http1(flow, stream)

    lines, _, _ = play(serve, b"GET /x HTTP/1.0\r\n\r\n", 99)
    assert [line["resource"] for line in lines] == ["http://good.test%2F.bad.test/x"]
