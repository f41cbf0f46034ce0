"""The files that a run left behind, as the record kept them."""

import json
from collections import Counter
from contextlib import suppress

from bellglass.record.record import Record
from bellglass.record.run import FileChange

MAX_CONTENT = 4 << 20


def states(record: Record) -> list[dict[str, FileChange]]:
    """Return each path's first change, then the second of those that changed again in a later step, and so on."""
    found: list[dict[str, FileChange]] = [{}]
    times: Counter[str] = Counter()
    for change in record.run.changes:
        if times[change.path] == len(found):
            found.append({})
        found[times[change.path]][change.path] = change
        times[change.path] += 1
    return found


def head(record: Record, name: str, most: int = MAX_CONTENT) -> bytes:
    """Return the start of a stored file, or nothing if it was not stored."""
    return b"".join(record.read(name, ((0, most),))) if name else b""


def texts(record: Record, change: FileChange) -> tuple[str, str] | None:
    """Return a file's text before and after, unless the record does not hold all that it has now."""
    if change.kind != "file" or change.size > MAX_CONTENT or (change.size and not change.stored):
        return None
    return head(record, change.before).decode(errors="replace"), head(record, change.stored).decode(errors="replace")


def added_lines(before: str, after: str) -> list[str]:
    """Return the lines that are new, and not merely moved or laid out differently."""
    old = {_essence(line) for line in _lines(before)}
    return [line.strip() for line in _lines(after) if _essence(line) not in old]


def _lines(text: str) -> list[str]:
    """Give JSON one value a line, with its escapes undone, however it was written."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text), indent=0, ensure_ascii=False)
    return text.splitlines()


def _essence(line: str) -> str:
    return "".join(line.split()).rstrip(",")
