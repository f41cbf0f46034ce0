"""The list of what a machine's agents would load."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bellglass.record.finding import place_of
from bellglass.report.terminal import printable

_WIDEST = 36


@dataclass(frozen=True, kw_only=True)
class Item:
    kind: str
    """`problem` for what is broken or was not understood."""
    name: str
    agents: tuple[str, ...]
    scope: str
    plugin: str = ""
    path: str
    line: int = 0
    detail: str = ""


def inventory_text(items: Sequence[Item], home: Path) -> str:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(f"{', '.join(item.agents)} ({item.scope})", []).append(item)
    lines = [line for title, group in groups.items() for line in (title, *_rows(group, home), "")]
    counts = Counter(item.kind for item in items).most_common()
    total = ", ".join(f"{count} {kind}{'s' * (count > 1 and not kind.endswith('s'))}" for kind, count in counts)
    return "\n".join(map(printable, [*lines, f"Found {total or 'nothing that an agent would load'}."]))


def _rows(items: Sequence[Item], home: Path) -> Iterator[str]:
    kinds = ["  " * bool(item.plugin) + item.kind for item in items]
    kind_width, name_width = max(map(len, kinds)), min(max(len(item.name) for item in items), _WIDEST)
    for kind, item in zip(kinds, items, strict=True):
        path = Path(item.path)
        place = place_of(str("~" / path.relative_to(home) if path.is_relative_to(home) else path), item.line)
        # A plugin's own line says where its parts are.
        where = [] if item.plugin and item.kind != "problem" else [place]
        yield "  ".join(["", kind.ljust(kind_width), item.name.ljust(name_width), *where, item.detail]).rstrip()
