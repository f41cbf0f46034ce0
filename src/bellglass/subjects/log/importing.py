"""A user's own audit or strace log as a record."""

import codecs
import gzip
import io
import os
import platform
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO, Literal

from bellglass.capture.audit import parse_audit, records
from bellglass.capture.context import Context
from bellglass.capture.gaps import Gaps
from bellglass.capture.identity import follow_identity
from bellglass.capture.strace.parser import parse_strace
from bellglass.capture.strace.syntax import parse_syscall, split_line
from bellglass.capture.traffic.flows import merge_traffic
from bellglass.errors import BellglassError
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.log import LogSection
from bellglass.record.sections.section import stored
from bellglass.record.store import RecordWriter, new_folder
from bellglass.spec.spec import WORKSPACE
from bellglass.version import __version__

LogKind = Literal["audit", "strace"]
MOST_LINE_BYTES = 16 << 20
MOST_EXPANSION = 400
"""How many times its size a gzip file may unpack to, beyond `FREE_BYTES`. Real logs give 10 to 50."""
FREE_BYTES = 256 << 20
_LINES_TO_RECOGNISE = 1000
_HOME = re.compile(r"(/home/[^/]+|/root)(?:/|$)")
_UNFINISHED = re.compile(r"\w+\(.*<unfinished \.\.\.>|<\.\.\. \w+ resumed>.*|\+\+\+ .* \+\+\+")
_LATEST_TIME = 1 << 33


def _strace_time(line: bytes) -> float | None:
    _, time, text = split_line(line.decode("latin-1").rstrip("\r\n"))
    return (time or 0.0) if parse_syscall(text) or _UNFINISHED.fullmatch(text) else None


@dataclass(frozen=True)
class _Format:
    time_of: Callable[[bytes], float | None]
    """The time of a line, 0 if it has none, or `None` if it is not of this format."""
    parse: Callable[[Iterable[bytes], Context], Iterator[Event]]
    scope: str
    source: str


_FORMATS: dict[LogKind, _Format] = {
    "audit": _Format(
        records.time_of,
        parse_audit,
        "what its audit rules asked for",
        "Give auditd's own log, or the output of `ausearch --raw` without `-i`",
    ),
    "strace": _Format(
        _strace_time,
        parse_strace,
        "the calls and processes that strace was told to follow",
        "Give a log such as `strace -f -y -ttt -s 65536 -o FILE COMMAND` writes",
    ),
}


def import_log(kind: LogKind, path: Path, out: Path | None = None, *, workdir: str = "", home: str = "") -> Record:
    """Store a log as a record. `workdir` and `home` are as on the logged machine, and by default guessed from it."""
    for name, folder in (("workspace", workdir), ("home", home)):
        if folder and not folder.startswith("/"):
            raise BellglassError(f"The {name} `{folder}` is not an absolute path", "Give it as the log has it")
    gaps = Gaps()
    gaps.add("imported", f"an imported log holds only {_FORMATS[kind].scope}, and no traffic, files or earlier links")
    try:
        file = path.open("rb")
    except OSError as error:
        raise BellglassError(f"Cannot read {path}: {error.strerror}", "Check the path") from None
    with file:
        lines = _lines(file, path, gaps)
        opening, origin = _recognise(kind, lines, path)
        folder_made = new_folder(out, kind)
        try:
            writer = RecordWriter(folder_made)
            places = _Places(os.path.normpath(workdir) if workdir else "", os.path.normpath(home) if home else "")
            context = Context(gaps=gaps, origin=origin or None, cwd=places.workdir, imported=True)
            with (writer.raw / f"000.{kind}").open("xb") as copy:
                calls = _FORMATS[kind].parse(_copied(chain(opening, lines), copy), context)
                writer.write_events(places.learn(follow_identity(merge_traffic(calls, (), context))))
            return writer.finish(_describe(kind, path, origin, places, gaps))
        except BaseException:
            shutil.rmtree(folder_made)
            raise


def _lines(file: io.BufferedReader, path: Path, gaps: Gaps) -> Iterator[bytes]:
    """Yield the lines of a plain or gzip file, as far as it can be read."""
    counted = _Counted(file)
    packed = file.peek(2).startswith(b"\x1f\x8b")
    stream = gzip.GzipFile(fileobj=counted) if packed else file
    size, line = 0, b"\n"
    try:
        for line in _split(stream):
            size += len(line)
            if packed and size > FREE_BYTES + MOST_EXPANSION * counted.size:
                cause = f"{path} unpacks to over {MOST_EXPANSION} times its size, which no real log does"
                raise BellglassError(cause, "If you trust it, unpack it with `gunzip` first")
            yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        if not size:
            raise BellglassError(f"{path} is a damaged gzip file: {error}", "Copy it again") from None
        gaps.add("cut-log", "the gzip file is cut short or damaged")
    if not line.endswith(b"\n"):
        gaps.add("cut-log", "the log ends in the middle of a line")


def _split(stream: gzip.GzipFile | io.BufferedReader) -> Iterator[bytes]:
    """A line that is too long comes in pieces, which the parsers count as unreadable."""
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # As PowerShell saves a log that was fetched over ssh.
        text = io.TextIOWrapper(stream, "utf-16", "replace")
        return (line.encode() for line in iter(lambda: text.readline(MOST_LINE_BYTES), ""))
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    return iter(lambda: stream.readline(MOST_LINE_BYTES), b"")


class _Counted:
    """A file that counts what is read from it, since a pipe has neither size nor position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self.size += len(data)
        return data

    def seek(self, offset: int, /) -> int:
        return self._file.seek(offset)


def _recognise(kind: LogKind, lines: Iterator[bytes], path: Path) -> tuple[list[bytes], float]:
    """Read up to the first line of the format. Return all that was read, and that line's time."""
    opening: list[bytes] = []
    size = 0
    for line in islice(lines, _LINES_TO_RECOGNISE):
        opening.append(line)
        if (time := _FORMATS[kind].time_of(line)) is not None:
            return opening, time
        if (size := size + len(line)) > MOST_LINE_BYTES:
            break
    bad = next(((number, line) for number, line in enumerate(opening, 1) if not records.is_filler(line)), None)
    if bad is None:
        raise BellglassError(f"{path} is empty", _FORMATS[kind].source)
    other = next((name for name, format in _FORMATS.items() if format.time_of(bad[1]) is not None), None)
    shown = bad[1].strip()[:80].decode(errors="replace")
    fix = f"It looks like {other}: use `bellglass import {other}`" if other else _FORMATS[kind].source
    raise BellglassError(
        f"{path} is not {'an' if kind == 'audit' else 'a'} {kind} log: line {bad[0]} is {shown!r}", fix
    )


def _copied(lines: Iterable[bytes], copy: IO[bytes]) -> Iterator[bytes]:
    for line in lines:
        copy.write(line)
        yield line


class _Places:
    """Works out the subject's home and workspace from where the log's processes were and what they used."""

    def __init__(self, workdir: str, home: str) -> None:
        self.workdir, self.home = workdir, home
        self.started_in = ""
        self.homes: Counter[str] = Counter()

    def learn(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if not self.started_in and event.action == "exec" and event.detail:
                self.started_in = str(event.detail.get("cwd") or "")
            if (home := _HOME.match(event.resource)) and (len(self.homes) < 100 or home[1] in self.homes):
                self.homes[home[1]] += 1
            yield event


def _describe(kind: LogKind, path: Path, origin: float, places: _Places, gaps: Gaps) -> Run:
    started_at_home = _HOME.match(places.started_in)
    commonest = next((name for name, _ in places.homes.most_common(1)), Run().home)
    home = places.home or (started_at_home[1] if started_at_home else commonest)
    # To take the root or a home for the workspace would excuse every change in it.
    usable = places.started_in.count("/") > 1 and places.started_in != home
    workdir = places.workdir or (places.started_in if usable else WORKSPACE)
    notes = [
        *(() if places.workdir else [f"The workspace is taken to be {workdir}; set it with --workspace"]),
        *(() if places.home else [f"The home is taken to be {home}; set it with --home"]),
    ]
    # strace -t and -tt give the time of day, which is no date.
    started = datetime.fromtimestamp(origin, UTC).isoformat() if 86400 < origin < _LATEST_TIME else ""
    return Run(
        started=started,
        sandbox="none",
        recorder=kind,
        notes=tuple(notes),
        gaps=gaps.all(),
        home=home,
        workdir=workdir,
        sections=stored(LogSection(kind, path.name)),
        versions={"bellglass": __version__, "python": platform.python_version()},
    )
