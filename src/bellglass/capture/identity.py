"""Following a file through renames and hard links, so that a secret is still that secret under a new name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from bellglass.record.event import Event

_ON_FILES = frozenset({"read", "list", "write", "exec", "delete", "rename", "link", "chmod"})


@dataclass(slots=True)
class _Name:
    origin: str = ""
    note: str | None = None
    children: dict[str, "_Name"] = field(default_factory=dict)


class Names:
    """The names that have changed, as a tree, so that moving a folder moves all that is known under it."""

    def __init__(self) -> None:
        self._root = _Name()

    def origin(self, path: str) -> str:
        """Return the first name of the file now at `path`, or nothing if it has kept its name."""
        node, origin, rest, slash = self._root, "", path, "/"
        while slash:
            part, slash, rest = rest.partition("/")
            if part not in node.children:
                break
            node = node.children[part]
            if node.origin:
                origin = node.origin + slash + rest
        return "" if origin == path else origin

    def note(self, path: str) -> str | None:
        node = self._root
        for part in path.split("/"):
            if part not in node.children:
                return None
            node = node.children[part]
        return node.note

    def set_note(self, path: str, note: str) -> None:
        """Attach a value to a name. It moves when the name does."""
        self._attach(path, _Name(note=note))

    def link(self, old: str, new: str) -> None:
        self._attach(new, _Name(self.origin(old) or old))

    def rename(self, old: str, new: str, exchange: bool = False) -> None:
        moved = self._take(old)
        if exchange:
            self._attach(old, self._take(new))
        self._attach(new, moved)

    def forget(self, path: str) -> _Name | None:
        trail = [(self._root, "")]
        for part in path.split("/"):
            if part not in trail[-1][0].children:
                return None
            trail.append((trail[-1][0].children[part], part))
        found = trail[-1][0]
        # Emptied branches go too, so the tree holds no more names than the file system does.
        while len(trail) > 1:
            part = trail.pop()[1]
            parent = trail[-1][0]
            del parent.children[part]
            if parent.children or parent.origin or parent.note is not None:
                break
        return found

    def _take(self, path: str) -> _Name:
        origin = self.origin(path) or path
        node = self.forget(path) or _Name()
        node.origin = origin
        return node

    def _attach(self, path: str, node: _Name) -> None:
        *folders, name = path.split("/")
        parent = self._root
        for part in folders:
            parent = parent.children.setdefault(part, _Name())
        parent.children[name] = node


def follow_identity(events: Iterable[Event]) -> Iterator[Event]:
    """Set `origin` on each event whose file had another name at first."""
    names = Names()
    changed = False
    for event in events:
        action = event.action
        if changed and action in _ON_FILES and not event.origin and (origin := names.origin(event.resource)):
            event = msgspec.structs.replace(event, origin=origin)
        if action in ("rename", "link", "delete") and event.outcome == "succeeded":
            changed = True
            if action == "rename":
                names.rename(event.resource, event.target, "exchange" in event.flags)
            elif action == "link":
                names.link(event.resource, event.target)
            else:
                names.forget(event.resource)
        yield event
