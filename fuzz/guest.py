"""What a hostile guest sends to the host, over a socket pair. The first byte picks what the host was doing."""

import json
import socket
from contextlib import closing, suppress

from bellglass.sandbox.vm.channel import Channel, GuestError, GuestFault
from bellglass.sandbox.vm.files import GuestFiles
from bellglass.sandbox.vm.guest.frames import Decoder, Frame, Kind
from tests.sandbox.vm.test_channel import REPORT, follow, listing, reply


class Line(socket.socket):
    """The guest sends all that it has once it is asked, and hangs up."""

    def sendall(self, _):
        with suppress(OSError), self.guest:
            self.guest.send(self.script, socket.MSG_DONTWAIT)


def walk(channel):
    nodes = list(GuestFiles(channel, len).walk("/w"))
    assert all(f"{node.path}/".startswith("/w/") and ".." not in node.path.split("/") for node in nodes)
    return nodes


def read(channel):
    content = b"".join(GuestFiles(channel, len).read("/w/a", 10))
    assert len(content) <= 10
    return content


def run(channel):
    channel.send(Frame(Kind.STDIN))
    return follow(channel)


ASKERS = [walk, read, lambda channel: GuestFiles(channel, len).readlink("/w/a"), run]


def seeds():
    yield b"\0" + listing("/w/a", "/w/b")
    yield b"\0" + Frame(Kind.REPLY, b'{"error": {"errno": 2, "reason": "Gone", "path": "/w"}}').encode()
    yield b"\1" + reply(None, b"content")
    yield b"\2" + reply("/w/b")
    frames = [Frame(kind, body=b"word") for kind in (Kind.STDOUT, Kind.STDERR, Kind.AUDIT, Kind.FED)]
    yield b"\3" + b"".join(frame.encode() for frame in (*frames, Frame(Kind.EXIT, json.dumps(REPORT).encode())))


def feed(data):
    decoder, frames = Decoder(), []
    decoder.feed(data[1:])
    with suppress(ValueError):
        frames.extend(iter(decoder.next, None))
    assert data[1:].startswith(b"".join(frame.encode() for frame in frames))
    # Output that fills the channel's queue holds an answer back, so the host would idle for its whole budget.
    budget = 0.01 if len(frames) > 16 else 10

    ours, theirs = socket.socketpair()
    line = Line(fileno=ours.detach())
    line.guest, line.script = theirs, data[1:]
    with theirs, closing(Channel(line, budget)) as channel, suppress(GuestFault, GuestError):
        return ASKERS[sum(data[:1]) % len(ASKERS)](channel)
    return None
