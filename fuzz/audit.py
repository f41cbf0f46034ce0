"""Linux audit's text. The first byte says whether the log is an imported one."""

import itertools
import re
from pathlib import Path

from bellglass.capture.audit.parser import parse_audit
from fuzz.recorders import follow

EXAMPLE = Path(__file__).parents[1] / "examples/import/audit.log"


def seeds():
    lines = EXAMPLE.read_bytes().splitlines(keepends=True)
    events = [b"".join(group) for _, group in itertools.groupby(lines, lambda line: re.findall(rb":\d+\)", line))]
    for event in events[:40]:
        yield from (flag + events[0] + event for flag in (b"0", b"1"))
    # The same records under other calls' numbers lead to every call's meaning.
    with_path = next(event for event in events if b"type=PATH" in event and b"EXECVE" not in event)
    yield from (b"1" + re.sub(rb"syscall=\d+", b"syscall=%d" % number, with_path) for number in range(40, 330))


def feed(data):
    return follow(parse_audit, data[1:].splitlines(keepends=True), imported=data[:1] == b"1")
