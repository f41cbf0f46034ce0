"""Real paths for the files of an audited call. Audit gives each name only as it was spelt, but also its inode."""

import posixpath
import stat
from collections import deque

from bellglass.capture.activity import Activity, Call
from bellglass.capture.audit.records import Fields, number, text
from bellglass.capture.audit.syscall import Item, Syscall
from bellglass.capture.interpreter import remember

UNKNOWN = "?"
"""The last part of a path, where audit kept only the folder."""
_STANDARD = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}
_MOST_FOLDERS = 2048
_MOST_WATCHED = 256
_MOST_SPELT = 8192


class Places:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._folders: dict[tuple[str, str], str] = {}
        self._watched: dict[tuple[str, str], str] = {}
        self._spelt: dict[tuple[int, ...], deque[tuple[str, str]]] = {}

    def hear(self, record: Fields) -> None:
        """Keep the names of a call that is still to come, under its process and the addresses that it was given."""
        key = (number(record.get("pid")), number(record.get("address"), 16), number(record.get("new_address"), 16))
        if key not in self._spelt:
            remember(self._spelt, key, deque(maxlen=_MOST_SPELT), _MOST_SPELT)
        self._spelt[key].append((text(record.get("name")) or "", text(record.get("new")) or ""))

    def spelt(self, call: Call, syscall: Syscall, address: int, new_address: int = 0) -> tuple[Item, ...]:
        """Return the names at these addresses, if they were heard and audit's own cannot be relied on."""
        key = (call.task.pid, address, new_address)
        # A call that failed before it looked at any name passed no probe.
        if key not in self._spelt or not syscall.items or any(item.name == "" for item in syscall.items):
            return ()
        names = self._spelt[key].popleft()
        if not self._spelt[key]:
            del self._spelt[key]
        if not call.error and not any(name.endswith("/") for name in names):
            return ()
        return tuple(Item(name.rstrip("/") or "/", "NORMAL", ("", ""), 0) for name in names if name)

    def watch(self, inode: tuple[str, str], path: str) -> None:
        """Know a file by its inode, so that no race with a link and no mount gives it another name."""
        if len(self._watched) < _MOST_WATCHED:
            self._watched[inode] = path

    def path(self, call: Call, syscall: Syscall, item: Item | None, base: str, follow: bool) -> str:
        """Return the real path of `item`, taken from the folder `base`, which is empty if it is not known."""
        if item is None:
            return self._in_parent(call, syscall, base)
        if item.name is None:
            return self._folders.get(item.inode) or self._in_parent(call, syscall, base)
        if item.inode in self._watched and item.role != "CREATE":
            return self._watched[item.inode]
        name = _STANDARD.get(item.name) or item.name
        if not base and "/" not in name and len(folders := {parent.inode for parent in syscall.parents()}) == 1:
            base = self._folders.get(folders.pop(), "")
        if name.startswith(("/dev/fd/", "/proc/")) and (stat.S_ISFIFO(item.mode) or stat.S_ISSOCK(item.mode)):
            # Pipes are not audited, so their descriptors may still stand for a file that was closed.
            return f"pipe:[{item.inode[1]}]"
        path = self._activity.path(call, name, base, follow)
        if stat.S_ISDIR(item.mode) and path.startswith("/"):
            if len(self._folders) >= _MOST_FOLDERS:
                self._folders.clear()
            self._folders[item.inode] = path
        return path

    def _in_parent(self, call: Call, syscall: Syscall, base: str) -> str:
        """The kernel drops a name's last part when the call fails early, and before Linux 6.13 if it ends in `/`."""
        parents = syscall.parents()
        if not parents:
            return ""
        spelt = parents[0].name or ""
        folder = self._folders.get(parents[0].inode) or self._activity.path(
            call, spelt if spelt.endswith("/") else ".", base
        )
        return posixpath.join(folder, UNKNOWN)

    def created(self, syscall: Syscall) -> None:
        """An inode number may be used again."""
        for item in syscall.items:
            if item.role == "CREATE":
                self._watched.pop(item.inode, None)

    def moved(self, old: str, new: str | None, folder: bool) -> None:
        """Note a rename, or with no new name, that `old` is gone or is no longer the file's only name."""
        for inode, path in list(self._watched.items()):
            if path == new or (path == old and new is None):
                del self._watched[inode]
            elif new and (path == old or path.startswith(f"{old}/")):
                self._watched[inode] = new + path[len(old) :]
        if folder and new:
            self._folders.clear()
