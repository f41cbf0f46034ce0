"""The binary log of the eBPF and ptrace recorders, and the pack that holds it. The first byte picks the reader."""

import itertools

from bellglass.capture.context import Context
from bellglass.capture.ebpf import layout
from bellglass.capture.ebpf.parser import parse_ebpf, parse_ptrace
from fuzz import packs
from fuzz.recorders import follow

ADDRESS = b"\2\0\0\x50\xcb\0\x71\1" + bytes(8)


def record(kind, *parts, pid=5, result=0, marks=0, inode=7, arguments=(3, 0o101, 0o644, 0)):
    body = b"".join(parts)
    ends = itertools.accumulate(map(len, (*parts, b"", b"", b"", b"")[:4]))
    head = layout.RECORD.pack(1000, result, *arguments, 0, inode, 1, pid, kind, marks, *ends, len(body))
    return layout.FRAME.pack(len(head + body), 0) + head + body + bytes(-len(head + body) % 8)


def logs(folder, shell):
    """eBPF writes a path from its last name to its first, and the tracer writes it plainly."""
    start = layout.frame(layout.HEADER, b'{"clock":1700000000,"device":1,"secrets":{"7":"/home/agent/.netrc"}}')
    start += record(layout.FORK, pid=4, result=5) + record(layout.ARGUMENTS, b"sh\0-c\0true\0")
    start += record(layout.EXEC, folder, b"/bin/sh\0", shell) + record(layout.FORK, result=6)
    end = record(layout.EXIT, result=9) + layout.frame(layout.TRAILER, b'{"lost":0}')
    for number, name in layout.NAMES[0].items():
        text = ADDRESS if name in ("connect", "bind", "sendto", "sendmsg") else b"a\0"
        yield start + record(number, folder, text, folder, b"../b\0") + end
    numbers = {name: number for number, name in layout.NAMES[0].items()}
    for unusual in (
        record(numbers["openat"], folder, b"a\0", result=-2, inode=0),
        record(numbers["openat"], folder, result=3, marks=layout.RESOLVED, inode=0),
        record(numbers["openat"], b"", b"a\0", result=-512, inode=0, arguments=(2**64 - 100, 0, 0, 0)),
        record(numbers["sendmmsg"], b"", ADDRESS, b"", (b"\x10" + ADDRESS) * 2, marks=layout.DATAGRAM),
        record(numbers["clone"], result=7, marks=layout.UNTRACED),
        record(layout.EXEC, folder, b"./a\0", shell, marks=layout.SCRIPT),
        record(5, folder, b"a\0", marks=layout.I386),
    ):
        yield start + unusual + end


def parsed_by(parse):
    def read(data):
        pieces = (data[at : at + 61] for at in range(0, len(data), 61))
        whole, split = Context(), Context()
        in_one, in_pieces = list(parse([data], whole)), list(parse(pieces, split))
        assert (repr(in_one), whole.gaps.all()) == (repr(in_pieces), split.gaps.all())
        return follow(parse, [data])

    return read


READERS = [parsed_by(parse_ebpf), parsed_by(parse_ptrace), packs.round_trip, packs.read, packs.with_index, packs.events]


def seeds():
    yield from (b"\0" + log for log in logs(b"workspace\0/", b"sh\0bin\0/"))
    traced = list(logs(b"/workspace", b"/bin/sh"))
    yield from (b"\1" + log for log in traced)
    for log in traced[::12]:
        yield from (bytes([number]) + seed for number, seed in enumerate(packs.seeds(log), 2))


def feed(data):
    return READERS[data[0] % len(READERS)](data[1:]) if data else None
