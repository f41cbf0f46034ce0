"""Reading a stored record."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from bellglass.record import codec
from bellglass.record.event import Event, Extents
from bellglass.record.eventfile import read_events
from bellglass.record.pack import open_packed
from bellglass.record.run import Run, StepResult
from bellglass.record.store import RUNS_FOLDER

RUN = "run.json"
EVENTS = "events.jsonl.zst"
PLAN = "raw/plan.json"
AMENDMENTS = "raw/plan.jsonl"
PACK = "raw/packed.tar.zst"
"""Most of `raw/`, once the run has ended. `Record.open` finds a file by its name either way."""
PAYLOADS = "raw/payloads.bin"
CHUNK = 1 << 20
MOST_RUN_BYTES = 256 << 20
MOST_LINE_BYTES = 64 << 20


@dataclass(frozen=True)
class Record:
    """A folder that holds one run."""

    path: Path
    run: Run

    def events(self) -> Iterator[Event]:
        """Yield the events in order. A damaged file yields what can be read, and `verify` names it."""
        file = self.file(EVENTS)
        return read_events(file) if file else iter(())

    def file(self, name: str) -> Path | None:
        """Return a file that is not packed. A record may come from anyone, so no name leads out of it."""
        if not os.path.isfile(path := os.path.join(self.path, name)):
            return None
        path = os.path.realpath(path)
        return Path(path) if path.startswith(os.path.realpath(self.path) + os.sep) else None

    def open(self, name: str) -> IO[bytes] | None:
        """Open a file of the record, plain or packed, if there is one."""
        if path := self.file(name):
            return path.open("rb")
        return open_packed(pack, posixpath.normpath(name)) if (pack := self.file(PACK)) else None

    def size(self, name: str) -> int | None:
        """Return the size of a file of the record, if there is one."""
        if (file := self.open(name)) is None:
            return None
        with file:
            return file.seek(0, os.SEEK_END)

    def read(self, name: str, extents: Extents | None = None) -> Iterator[bytes]:
        """Yield a file of the record, or parts of it, in chunks. A missing file yields nothing."""
        if (file := self.open(name)) is None:
            return
        with file:
            size = room = file.seek(0, os.SEEK_END)
            for offset, length in ((0, size),) if extents is None else extents:
                file.seek(min(max(offset, 0), size))
                # Parts never overlap, so together they are no larger than the file.
                while length > 0 and (chunk := file.read(min(length, room, CHUNK))):
                    length -= len(chunk)
                    room -= len(chunk)
                    yield chunk

    def lines(self, name: str) -> Iterator[bytes]:
        """Yield the lines of a file of the record, with words that no parser accepts in place of one that is too long.

        The subject chose the text of such a line, so a piece of it could pass for a line of its own.
        """
        if file := self.open(name):
            with file:
                while line := file.readline(MOST_LINE_BYTES):
                    too_long = len(line) == MOST_LINE_BYTES
                    while too_long and line and not line.endswith(b"\n"):
                        line = file.readline(CHUNK)
                    yield b"(too long)\n" if too_long else line

    def payload(self, extents: Extents) -> Iterator[bytes]:
        """Yield traffic that the gateway kept, such as an event's `payload`."""
        return self.read(PAYLOADS, extents) if extents else iter(())

    def output(self, step: StepResult, stream: str = "stdout", most: int = 1 << 16) -> str:
        """Return the last `most` bytes that a step wrote to `stdout` or `stderr`."""
        start, end = step.stdout if stream == "stdout" else step.stderr
        start = max(start, end - most)
        return b"".join(self.read(f"raw/{stream}", ((start, end - start),))).decode(errors="replace")

    def verify(self) -> list[str]:
        """Return how the folder differs from what was written. An intact record gives nothing."""
        if not (self.path / RUN).is_file():
            return [f"{RUN} is missing: the run never finished"]
        found = set(file_names(self.path)) - {RUN}
        problems = [f"{name} was added" for name in sorted(found - self.run.hashes.keys())]
        if EVENTS not in found | self.run.hashes.keys():
            problems.append(f"{EVENTS} is missing")
        for name, expected in sorted(self.run.hashes.items()):
            path = self.file(name)
            if path is None:
                problems.append(f"{name} is missing")
            elif sha256(path) != expected:
                problems.append(f"{name} does not match its hash")
        if self.run.seal != seal(codec.loads((self.path / RUN).read_bytes())):
            problems.append(f"{RUN} does not match its own hash")
        return problems


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(run: dict[str, Any]) -> str:
    """Hash `run.json` itself, so that a careless edit, such as removing a gap, shows."""
    return hashlib.sha256(codec.canonical({**run, "seal": ""})).hexdigest()


def file_names(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        inside = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        yield from (inside + name for name in names)


def is_record(path: Path) -> bool:
    return any((path / name).is_file() for name in (RUN, PLAN, PACK, EVENTS))


def holds_earlier_runs(folder: Path) -> bool:
    """A run in the current folder would otherwise be given every run before it."""
    return (
        folder.name == RUNS_FOLDER.name
        and folder.is_dir()
        and any(map(is_record, (*folder.iterdir(), *folder.glob("*/*"))))
    )
