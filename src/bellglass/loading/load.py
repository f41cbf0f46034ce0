"""Opening records, and folders of them."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.plan import amend
from bellglass.record.record import AMENDMENTS, MOST_RUN_BYTES, PLAN, RUN, Record, is_record
from bellglass.record.run import FORMAT, Gap, Run, StepResult
from bellglass.record.sets import SET, MissingRecord, read_set

PathLike = str | os.PathLike[str]
Records = Record | PathLike | Iterable[Record | PathLike]

_NAME_ONE = "Name a folder that `bellglass run` or `bellglass vet` wrote"


class KilledRecord(Record):
    """A run that was killed before it wrote its events. They are worked out from its raw captures when asked for."""

    def events(self) -> Iterator[Event]:
        from bellglass.capture.gaps import Gaps
        from bellglass.loading.normalise import rebuild

        for seq, event in enumerate(rebuild(self, Gaps()), 1):
            yield replace(event, seq=seq)


def load(path: PathLike) -> Record:
    """Open the record in a folder. One whose run was killed gives all that it captured, and a gap that says so."""
    folder = Path(path)
    if not is_record(folder):
        raise BellglassError(f"{folder} {'is not a record' if folder.exists() else 'does not exist'}", _NAME_ONE)
    if (folder / RUN).is_file():
        return Record(folder, _read_run(folder / RUN, partial(_finished, folder / RUN)))
    files = Record(folder, Run())
    run = _read_run(folder / PLAN, partial(_planned, files)) if files.size(PLAN) is not None else Run()
    gap = Gap("incomplete", f"{RUN} is missing: the run never finished")
    steps = (*run.steps[:-1], *(_with_all_output(files, step) for step in run.steps[-1:]))
    return (KilledRecord if steps else Record)(
        folder, replace(run, ending="crashed", gaps=(*run.gaps, gap), steps=steps)
    )


def load_all(records: Records) -> list[Record]:
    """Open records, and every record that is, or should be, under a folder of records."""
    items = [records] if isinstance(records, Record | str | os.PathLike) else records
    given = [item if isinstance(item, Record) else Path(item) for item in items]
    found: list[Record] = []
    for item in given:
        if isinstance(item, Record):
            found.append(item)
        elif item.name == SET and item.is_file():
            # `runs/*` in a shell names it beside the records that are there.
            folder = item.parent
            named = {other for other in given if isinstance(other, Path) and other.parent == folder != other}
            found += [one for one in _under(folder) if named.isdisjoint((one.path, *one.path.parents))]
        else:
            found += list(_under(item)) or [load(item)]
    if given and not found:
        raise BellglassError(f"{given[0]} lists no record", _NAME_ONE)
    return found


def _under(top: Path) -> Iterator[Record]:
    seen: set[Path] = set()
    superseded: set[Path] = set()
    expected: dict[Path, dict[str, Any]] = {}
    pending = [top]
    while pending:
        path = pending.pop()
        if path in superseded:
            continue
        if is_record(path):
            record = load(path)
            yield type(record)(path, replace(record.run, sections=expected.get(path, {}) | record.run.sections))
        elif path in expected:
            yield MissingRecord(path, expected[path])
        elif path.is_dir() and path.resolve() not in seen:
            seen.add(path.resolve())
            members = read_set(path)
            superseded.update(path / name for name in members.superseded)
            listed = {path / name: members.sections.get(name, {}) for name in members.records}
            expected |= listed
            pending += sorted({*listed, *(entry for entry in path.iterdir() if entry.is_dir())}, reverse=True)


def _with_all_output(files: Record, step: StepResult) -> StepResult:
    """The plan was written as its last step began, so all later output is that step's."""
    stdout, stderr = files.size("raw/stdout"), files.size("raw/stderr")
    if stdout is None or stderr is None:
        return step
    return replace(step, stdout=(step.stdout[0], stdout), stderr=(step.stderr[0], stderr))


def _finished(path: Path) -> dict[str, Any]:
    _check_size(path.stat().st_size)
    data: dict[str, Any] = codec.loads(path.read_bytes(), dict[str, Any])
    return data


def _planned(files: Record) -> dict[str, Any]:
    _check_size(sum(files.size(name) or 0 for name in (PLAN, AMENDMENTS)))
    data: dict[str, Any] = codec.loads(b"".join(files.read(PLAN)), dict[str, Any])
    amend(data, files.lines(AMENDMENTS))
    return data


def _check_size(size: int) -> None:
    if size > MOST_RUN_BYTES:
        raise ValueError(f"it is over {MOST_RUN_BYTES >> 20} MiB")


def _read_run(path: Path, read: Callable[[], dict[str, Any]]) -> Run:
    try:
        data = read()
        version = msgspec.convert(data.get("format"), int)
        if version > FORMAT:
            raise BellglassError(
                f"{path} has record format {version}, and this Bellglass reads up to {FORMAT}", "Upgrade Bellglass"
            )
        return msgspec.convert(data, Run)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise BellglassError(f"{path} is damaged: {error}", "Restore it from a copy, or record the run again") from None
