"""The kinds of log that can be imported, and telling whether a file is of one."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from bellglass.capture.audit import records
from bellglass.capture.audit.parser import parse_audit
from bellglass.capture.parsers import Parser
from bellglass.capture.strace.parser import parse_strace
from bellglass.capture.strace.syntax import parse_syscall, split_line
from bellglass.errors import BellglassError
from bellglass.subjects.log.lines import MOST_LINE_BYTES

LogKind = Literal["audit", "strace"]
_LINES_TO_RECOGNISE = 1000
_UNFINISHED = re.compile(r"\w+\(.*<unfinished \.\.\.>|<\.\.\. \w+ resumed>.*|\+\+\+ .* \+\+\+")


def _strace_time(line: bytes) -> float | None:
    _, time, text = split_line(line.decode("latin-1").rstrip("\r\n"))
    return (time or 0.0) if parse_syscall(text) or _UNFINISHED.fullmatch(text) else None


class Format(NamedTuple):
    time_of: Callable[[bytes], float | None]
    """The time of a line, 0 if it has none, or `None` if it is not of this format."""
    parse: Parser
    scope: str
    source: str


FORMATS: dict[LogKind, Format] = {
    "audit": Format(
        records.time_of,
        parse_audit,
        "what its audit rules asked for",
        "Give auditd's own log, or the output of `ausearch --raw` without `-i`",
    ),
    "strace": Format(
        _strace_time,
        parse_strace,
        "the calls and processes that strace was told to follow",
        "Give a log such as `strace -f -y -ttt -s 65536 -o FILE COMMAND` writes",
    ),
}


def recognise(kind: LogKind, lines: Iterator[bytes], path: Path) -> tuple[list[bytes], float]:
    """Read up to the first line of the format. Return all that was read, and that line's time."""
    head: list[bytes] = []
    size = 0
    for line in islice(lines, _LINES_TO_RECOGNISE):
        head.append(line)
        if (time := FORMATS[kind].time_of(line)) is not None:
            return head, time
        if (size := size + len(line)) > MOST_LINE_BYTES:
            break
    bad = next(((number, line) for number, line in enumerate(head, 1) if not records.is_filler(line)), None)
    if bad is None:
        raise BellglassError(f"{path} is empty", FORMATS[kind].source)
    other = next((name for name, format in FORMATS.items() if format.time_of(bad[1]) is not None), None)
    shown = bad[1].strip()[:80].decode(errors="replace")
    fix = f"It looks like {other}: use `bellglass import {other}`" if other else FORMATS[kind].source
    raise BellglassError(
        f"{path} is not {'an' if kind == 'audit' else 'a'} {kind} log: line {bad[0]} is {shown!r}", fix
    )
