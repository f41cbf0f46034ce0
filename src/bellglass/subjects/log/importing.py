"""A user's own audit or strace log as a record."""

import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO

from bellglass.capture.context import Context
from bellglass.capture.gaps import Gaps
from bellglass.capture.identity import follow_identity
from bellglass.capture.traffic.flows import merge_traffic
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.log import LogSection
from bellglass.record.sections.section import stored
from bellglass.record.store import new_folder
from bellglass.runner.writer import VERSIONS, RecordWriter
from bellglass.subjects.log.folders import Folders
from bellglass.subjects.log.formats import FORMATS, LogKind, recognise
from bellglass.subjects.log.lines import read_lines

_DAY, _LATEST_TIME = 86400, 1 << 33


def import_log(kind: LogKind, path: Path, out: Path | None = None, *, workdir: str = "", home: str = "") -> Record:
    """Store a log as a record. `workdir` and `home` are as on the logged machine, and by default guessed from it."""
    folders, gaps = Folders(workdir, home), Gaps()
    gaps.add("imported", f"an imported log holds only {FORMATS[kind].scope}, and no traffic, files or earlier links")
    try:
        file = path.open("rb")
    except OSError as error:
        raise BellglassError(f"Cannot read {path}: {error.strerror}", "Check the path") from None
    with file:
        lines = read_lines(file, path, gaps)
        head, origin = recognise(kind, lines, path)
        folder = new_folder(out, kind)
        try:
            writer = RecordWriter(folder)
            context = Context(gaps=gaps, origin=origin or None, cwd=folders.workdir, imported=True)
            with (writer.raw / f"000.{kind}").open("xb") as copy:
                calls = FORMATS[kind].parse(_copied(chain(head, lines), copy), context)
                writer.write_events(folders.learn(follow_identity(merge_traffic(calls, (), context))))
            return writer.finish(_describe(LogSection(kind, path.name), origin, folders, gaps))
        except BaseException:
            shutil.rmtree(folder)
            raise


def _copied(lines: Iterable[bytes], copy: IO[bytes]) -> Iterator[bytes]:
    for line in lines:
        copy.write(line)
        yield line


def _describe(log: LogSection, origin: float, folders: Folders, gaps: Gaps) -> Run:
    notes = tuple(folders.guess())
    return Run(
        # strace -t and -tt give the time of day, which is no date.
        started=datetime.fromtimestamp(origin, UTC).isoformat() if _DAY < origin < _LATEST_TIME else "",
        sandbox="none",
        recorder=log.format,
        notes=notes,
        gaps=gaps.all(),
        home=folders.home,
        workdir=folders.workdir,
        sections=stored(log),
        versions=VERSIONS,
    )
