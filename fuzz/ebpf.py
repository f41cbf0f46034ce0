"""The eBPF recorder's binary log, whole and in pieces."""

import itertools

from bellglass.capture.context import Context
from bellglass.capture.ebpf import layout
from bellglass.capture.ebpf.parser import parse_ebpf
from fuzz.recorders import follow

FOLDER = b"workspace\0/"
ADDRESS = b"\2\0\0\x50\xcb\0\x71\1" + bytes(8)


def record(kind, *parts, pid=5, result=0):
    body = b"".join(parts)
    ends = itertools.accumulate(map(len, (*parts, b"", b"", b"", b"")[:4]))
    content = layout.RECORD.pack(1000, result, 3, 0o101, 0o644, 0, 0, 7, 1, pid, kind, 0, *ends, len(body)) + body
    return layout.FRAME.pack(len(content), 0) + content + bytes(-len(content) % 8)


def seeds():
    start = layout.frame(layout.HEADER, b'{"clock":1700000000,"device":1,"secrets":{"7":"/home/agent/.netrc"}}')
    start += record(layout.FORK, pid=4, result=5) + record(layout.ARGUMENTS, b"sh\0-c\0true\0")
    start += record(layout.EXEC, FOLDER, b"/bin/sh\0", b"sh\0bin\0/") + record(layout.FORK, result=6)
    end = record(layout.EXIT, result=9) + layout.frame(layout.TRAILER, b'{"lost":0}')
    for number, name in layout.NAMES[0].items():
        text = ADDRESS if name in ("connect", "bind", "sendto", "sendmsg") else b"a\0"
        yield start + record(number, FOLDER, text, FOLDER, b"../b\0") + end


def feed(data):
    pieces = (data[at : at + 61] for at in range(0, len(data), 61))
    whole, split = Context(), Context()
    in_one, in_pieces = list(parse_ebpf([data], whole)), list(parse_ebpf(pieces, split))
    assert (repr(in_one), whole.gaps.all()) == (repr(in_pieces), split.gaps.all())
    return follow(parse_ebpf, [data])
