"""The commands on records that give no verdict: `events`, `verify` and `import`."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal

from bellglass.api.output import Output, printable
from bellglass.loading.load import load_all
from bellglass.report.events import event_lines


def events(path: Path, actions: Collection[str], to: BinaryIO) -> Iterator[Output]:
    """Write the events as JSON lines, straight to a stream, since there may be millions."""
    records = load_all(path)
    for record in records:
        to.writelines(event_lines(record, actions, named=len(records) > 1))
        to.flush()
        for problem in record.verify()[:1]:
            yield Output(exit_code=3, notes=[f"{record.path}: {problem}"])


def verify(paths: Sequence[Path]) -> Iterator[Output]:
    for record in load_all(paths):
        problems = record.verify()
        for line in problems or [f"intact ({len(record.run.hashes)} files, {record.run.events} events)"]:
            yield Output(printable(f"{record.path}: {line}"), 3 if problems else 0)


def import_log(kind: Literal["audit", "strace"], file: Path, out: Path | None, workspace: str, home: str) -> Output:
    from bellglass.subjects.log import importing

    record = importing.import_log(kind, file, out, workdir=workspace, home=home)
    gaps = (f"gap: {gap}" for gap in record.run.gaps)
    return Output(printable(f"{record.path}: {record.run.events} events"), notes=[*record.run.notes, *gaps])
