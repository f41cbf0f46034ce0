"""Folders of records. One that Bellglass wrote lists what it was meant to hold, so a missing record shows."""

from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.record.record import MOST_RUN_BYTES, Record
from bellglass.record.run import Gap, Run
from bellglass.record.store import write_atomically

SET = "set.json"
_MISSING = "the record is missing: its run never began, or it was removed"


class Members(msgspec.Struct, frozen=True):
    """The content of `set.json`. Each name is that of a folder beside it."""

    records: tuple[str, ...]
    superseded: tuple[str, ...] = ()
    """Records of subjects that have changed since. They are opened only when named."""
    id: str = ""
    """Random. Set if a vet can be resumed in the folder."""
    sections: dict[str, dict[str, Any]] = {}
    """By record, what is known of it beforehand. It says whose a record is that is missing, or was never finished."""


class MissingRecord(Record):
    """Stands where a set lacks a record, and is judged as one with no evidence."""

    def __init__(self, path: Path, sections: dict[str, Any]) -> None:
        super().__init__(path, Run(ending="unstarted", gaps=(Gap("missing", _MISSING),), sections=sections))

    def verify(self) -> list[str]:
        return [_MISSING]


def write_set(folder: Path, members: Members) -> None:
    """Call it before the first run, so that no interruption can leave a part that passes for the whole."""
    write_atomically(folder / SET, codec.dumps(members, indent=2) + b"\n", durable=True)


def read_set(folder: Path) -> Members:
    file = folder / SET
    if not file.is_file():
        return Members(())
    try:
        with file.open("rb") as stream:
            members: Members = codec.loads(stream.read(MOST_RUN_BYTES), Members)
        for name in (*members.records, *members.superseded):
            if PurePosixPath(name).parts != (name,) or name in ("..", "/") or {"\0", "\\", ":"} & set(name):
                raise ValueError(f"{name!r} is not the name of a folder")
    except ValueError as error:
        raise BellglassError(f"{file} is damaged: {error}", "Restore it from a copy, or run the set again") from None
    return members
