"""Opens take a shorter way through the binary log's parser and through `Activity`. It must give the same events."""

import random
from collections import Counter

import pytest

from bellglass.capture.activity import KILLED, Activity, Call, open_effects
from bellglass.capture.context import Context
from bellglass.capture.ebpf import layout, parser
from bellglass.capture.ebpf.calls import EbpfInterpreter
from bellglass.capture.paths import Links
from fuzz.ebpf import record

NUMBERS = {name: number for number, name in layout.NAMES[0].items()}
FOLDERS = (b"workspace\0/", b"/workspace", b"id_rsa\0.ssh\0/", b"\0/", b"", b"fd\x001\0proc\0/")
NAMES = (b"a\0", b"link\0", b"../link/a\0", b"/proc/self/fd/3\0", b"/dev/fd/4/a\0", b"caf\xe9\0", b"\0", b"")
RESULTS = (0, 3, 4, -1, -2, -13, -30, -115, -512, -516, -4000)
MARKS = (0, 0, 0, layout.RESOLVED, layout.RESOLVED, layout.CUT, layout.UNREADABLE, layout.I386)


def some_log(chance):
    calls = [
        record(
            NUMBERS[chance.choice(["openat"] * 8 + ["unlinkat", "chmod"])],
            chance.choice(FOLDERS),
            chance.choice(NAMES),
            pid=chance.choice((4, 5, 5, 6)),
            result=chance.choice(RESULTS),
            marks=chance.choice(MARKS),
            inode=chance.choice((0, 7, 8)),
            arguments=(chance.choice((3, 2**64 - 100)), 0, chance.getrandbits(64), chance.getrandbits(16)),
        )
        for _ in range(40)
    ]
    calls.insert(3, record(layout.EXEC, FOLDERS[0], b"/bin/sh\0", b"/bin/sh"))
    header = layout.frame(layout.HEADER, b'{"clock":9,"device":1,"secrets":{"7":"/.ssh/id_rsa"}}')
    return b"".join((header, record(layout.FORK, pid=4, result=5), *calls))


@pytest.mark.parametrize("parse", [parser.parse_ebpf, parser.parse_ptrace])
def test_the_parser_gives_the_same_events_and_gaps_without_its_shorter_way(parse, monkeypatch):
    chance, general, ways = random.Random(20), EbpfInterpreter.open, Counter()
    logs = [some_log(chance) for _ in range(150)]

    def parsed(way):
        monkeypatch.setattr(EbpfInterpreter, "open", lambda self: ways.update([way]) or general(self))
        for log in logs:
            context = Context(cwd="/workspace", links=Links({"/workspace/link": "/etc", "/link": "tmp"}.get))
            yield list(parse([log], context)), context.gaps.all()

    both = list(parsed("both"))
    monkeypatch.setattr(parser, "_OPENAT", None)
    assert both == list(parsed("general"))
    assert ways["general"] - ways["both"] > 500


def test_an_open_is_the_events_that_add_gives():
    chance = random.Random(20)
    names = ("O_WRONLY", "O_RDWR", "O_CREAT", "O_EXCL", "O_TRUNC", "O_APPEND", "O_DIRECTORY", "O_TMPFILE", "O_PATH")
    for number in range(500):
        context = Context(origin=chance.choice((None, 1.5)), step=chance.randrange(3))
        short, general = Activity(context), Activity(context)
        flags, mode = tuple(chance.sample(names, chance.randrange(4))), chance.choice((0, 0o600, 0o644, 0o4755))
        call = Call(short.task(number), chance.random(), "open", chance.choice(("", "ENOENT", "EACCES", KILLED)))
        call.task.program, origin = "/bin/sh", chance.choice(("", "/first"))
        short.opened(call, "/a", flags, 3, mode, origin)
        for action, marks, bits in open_effects(flags, mode):
            if bits:
                general.changed_mode(call, "/a", bits)
            else:
                general.add(call, action, "/a", flags=marks, origin=origin)
        assert short.events == general.events
