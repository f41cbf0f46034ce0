"""The plan: a `Run` as far as it was known when each step began, which is all that a killed run leaves.

`raw/plan.json` is the first one. Each line of `raw/plan.jsonl` is an `_Amendment`, so a step costs only what it adds.
"""

from collections.abc import Iterable
from itertools import compress, count
from operator import is_not
from typing import Any

import msgspec

from bellglass.record import codec
from bellglass.record.run import Run


class _Amendment(msgspec.Struct, omit_defaults=True):
    values: dict[str, Any] = {}
    """The keys of the plan that have a new value."""
    tails: dict[str, tuple[int, list[Any]]] = {}
    """For a list: how many of its items stay, and what follows them."""


def amendment(old: Run, new: Run) -> bytes:
    """Return the line that makes `new` of `old`."""
    found = _Amendment()
    for key in Run.__struct_fields__:
        before, after = getattr(old, key), getattr(new, key)
        if before is after or before == after:
            continue
        if isinstance(after, tuple):
            same = next(compress(count(), map(is_not, before, after)), min(len(before), len(after)))
            found.tails[key] = same, list(after[same:])
        else:
            found.values[key] = after
    return codec.dumps(found) + b"\n"


def amend(plan: dict[str, Any], lines: Iterable[bytes]) -> None:
    """Apply the lines up to the first that is damaged, as the last is if the run was killed while it wrote it."""
    for line in lines:
        try:
            found: _Amendment = codec.loads(line, _Amendment)
        except ValueError:
            return
        plan |= found.values
        for key, (same, tail) in found.tails.items():
            if isinstance(items := plan.setdefault(key, []), list):
                items[same:] = tail
