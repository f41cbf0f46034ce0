"""Changed files, cut down to what a page can show."""

import difflib
from collections.abc import Iterator

from bellglass.record.record import Record
from bellglass.record.run import FileChange
from bellglass.record.sections.reach import ordinary_changes
from bellglass.report.html.page import cut

_MOST_FILE_BYTES = 256 << 10
_MOST_LINES = 200
_LONGEST_LINE = 400
# difflib takes quadratic time on some inputs.
_MOST_COMPARED_LINES = 3000
_KINDS = {"+": "added", "-": "removed", "@": "hunk"}

Diff = list[tuple[str, str]]
"""Each line, after its kind: `added`, `removed`, `hunk` or `same`."""


def changed_files(record: Record, most: int) -> Iterator[tuple[FileChange, Diff, str]]:
    """Yield the first changes, those to the workspace before the rest, each with its diff and a note."""
    run = record.run
    changes = [change for change in ordinary_changes(record) if change.kind != "dir"]
    changes.sort(key=lambda change: (not change.path.startswith(f"{run.workdir}/"), "/." in change.path))
    for change in changes[:most]:
        yield change, *_diff(record, change)


def _diff(record: Record, change: FileChange) -> tuple[Diff, str]:
    if change.kind != "file":
        return [], f"A link to {change.target}" if change.kind == "symlink" else "Not a regular file."
    if change.download:
        return [], f"A package, as it was downloaded from {change.download}"
    if not (change.before if change.change == "deleted" else change.stored):
        return [], "Its content was not kept."
    old, new = _lines(record, change.before), _lines(record, change.stored)
    if old is None or new is None:
        return [], f"Binary, or too large to show. It is in the record as {change.stored or change.before}."
    note = "Its earlier content was not kept." if change.change == "changed" and not change.before else ""
    if old and new and max(len(old), len(new)) > _MOST_COMPARED_LINES:
        return [], f"Too long to compare here. See {change.before} and {change.stored} in the record."
    diff = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    if len(diff) > _MOST_LINES:
        note += f" {len(diff) - _MOST_LINES:,} more lines are left out."
    return [(_KINDS.get(line[:1], "same"), cut(line, _LONGEST_LINE)) for line in diff[:_MOST_LINES]], note


def _lines(record: Record, name: str) -> list[str] | None:
    data = b"".join(record.read(name, ((0, _MOST_FILE_BYTES + 1),))) if name else b""
    if len(data) > _MOST_FILE_BYTES or b"\0" in data:
        return None
    return data.decode(errors="surrogateescape").removesuffix("\n").split("\n") if data else []
