"""A check on a tracer, which knows a file only by the names that it saw it get."""

import errno
from collections import Counter
from collections.abc import Iterable

from bellglass.capture.gaps import Gaps
from bellglass.sandbox.files import Tree
from bellglass.sandbox.kernel.inotify import OPENED, Inotify


class OpenWatch:
    """Tells how often a command opened each of some files, whatever they were called by then."""

    def __init__(self, tree: Tree, gaps: Gaps) -> None:
        self._tree, self._gaps = tree, gaps
        self._inotify = Inotify(OPENED)
        self._paths: dict[int, str] = {}
        self._counts = Counter[int]()

    def begin(self, paths: Iterable[str]) -> None:
        for path in paths:
            try:
                with self._tree.open_file(path) as fd:
                    self._paths.setdefault(self._inotify.watch(fd), path)
            except OSError as error:
                # Otherwise an earlier command has moved or locked it, and it is watched already.
                if error.errno in (errno.EMFILE, errno.ENOSPC):
                    self._gaps.add("unwatched", "the decoys cannot be watched; raise the host's `fs.inotify` limits")
        self.drain()
        self._counts.clear()

    def drain(self) -> None:
        self._counts.update(self._inotify.heard())

    def opened(self) -> tuple[tuple[str, int], ...]:
        self.drain()
        if self._counts[-1]:
            self._gaps.add("unwatched", "opens of the decoys were lost; raise the host's `fs.inotify` limits")
        return tuple((path, self._counts[watch]) for watch, path in self._paths.items() if self._counts[watch])

    def close(self) -> None:
        self._inotify.close()
