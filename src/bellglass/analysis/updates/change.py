"""The values that a diff is made of."""

from typing import Literal, get_args

import msgspec

from bellglass.analysis.judgement import Verdict
from bellglass.record.finding import Severity

Kind = Literal[
    "description", "instructions", "finding", "host", "credential", "program", "write", "install", "tool", "prompt",
    "resource", "schema", "annotation", "setting", "text", "code", "file", "package",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
"""In the order in which they are told. A model obeys descriptions, so those come first."""
How = Literal["added", "removed", "changed"]


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Kind
    change: How
    name: str
    before: str = ""
    """Of a long text, only the lines that differ."""
    after: str = ""
    line: int = 0
    """Where `after` begins in its file."""
    severity: Severity | None = None
    detail: str = ""


class Side(msgspec.Struct, frozen=True):
    record: str
    version: str
    content: str
    verdict: Verdict
    gaps: tuple[str, ...]
    """What the record does not show, where a change could go unseen."""


class SubjectDiff(msgspec.Struct, frozen=True):
    plugin: str
    kind: str
    name: str
    change: How | Literal["unchanged", "unknown"]
    """`unknown` if nothing was seen to differ, but the evidence does not rule it out."""
    old: Side | None
    new: Side | None
    changes: tuple[Change, ...]


class Diff(msgspec.Struct, frozen=True):
    result: Literal["changed", "unchanged", "unknown"]
    subjects: tuple[SubjectDiff, ...]


def how(was_there: object, is_there: object) -> How:
    return "changed" if was_there and is_there else "added" if is_there else "removed"
