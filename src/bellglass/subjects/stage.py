"""The sandbox's files as they were before a subject ran, and the way back to them."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.runner.runner import Runner
from bellglass.sandbox.files import Tree
from bellglass.sandbox.protocol import Node

MOST_KEPT_BYTES = 512 << 20
_PACKAGE = re.compile(r"/(?:site-packages|node_modules|\.npm)/[^/]+$")
_CACHE = re.compile(r"/\.npm/_|/node_modules/\.[^b]|\.nb[ic]$")


class Stage:
    """Lets each script start from the same files, so that none can hide another by deleting or planting some."""

    def __init__(
        self,
        session: Runner,
        packages: Sequence[str] = (),
        links: Sequence[Node] = (),
        mark: Callable[[Node], Node] = lambda node: node,
    ) -> None:
        """Take the files as they are now. Those under `packages` are too many to keep, and are only watched."""
        spec = session.spec
        self.session = session
        self.links = links
        """Those that lead from the workspace to the skill."""
        small = spec.sandbox == "namespace" and not spec.image
        self._roots = ("/", "/dev/shm") if small else (spec.workdir, spec.home, "/tmp", "/var/tmp", "/dev/shm")
        self.mark = mark
        """Gives a sample file its mark."""
        self._unwatched: tuple[str, ...] = ()
        self._surveyed: tuple[int, dict[str, Node]] | None = None
        watched, room = tuple(f"{folder}/" for folder in packages), MOST_KEPT_BYTES
        # Walking every package after every step would cost more than the steps, so `check_packages` does it once.
        self._closed: set[str] = set()
        for node in (node for folder in packages for node in session.sandbox.walk(folder, self._closed)):
            if node.kind == "dir" and _PACKAGE.search(node.path):
                self._closed.add(node.path)
        self.packages = packages
        self.own = self.walk_packages()
        """What the packages held at first, apart from the cache's layers."""
        self._start = self._expected = self._survey()
        self._disturbed = self._has_samples = False
        self._contents: dict[str, bytes | Path] = {}
        for node in sorted(self._start.values(), key=lambda node: node.size):
            if node.kind == "file" and node.size <= room and not node.path.startswith(watched):
                self._contents[node.path] = b"".join(session.sandbox.read(node.path, node.size))
                room -= node.size
        self.first = self._start, self._contents
        """The first files and their content, by path, whatever is laid over them later."""

    def is_fresh(self) -> bool:
        """Say whether nothing that ran since the last reset has left a trace."""
        if not self._disturbed and (now := self._survey()) is not (expected := self._expected):
            same = now.keys() == expected.keys() and all(_same(node, expected[path]) for path, node in now.items())
            self._disturbed, self._expected = not same, now
        return not self._disturbed

    def is_untouched(self) -> bool:
        """As `is_fresh`, but it also looks at what no reset undoes: inside the packages, and at each folder itself."""
        if not self.is_fresh() or _stamps(own := self.walk_packages()) != _stamps(self.own):
            return False
        if _folders(own) != _folders(self.own):
            return False
        first, self._surveyed = self.first[0], None  # A reset keeps the folders' old stamps.
        known = {node.stamp for node in (*first.values(), *self.own)}
        used = (node for node in (*own, *(node for path, node in self._survey().items() if path in first)))
        return not any(node.kind == "dir" and node.stamp not in known and self._is_annotated(node) for node in used)

    def _is_annotated(self, folder: Node) -> bool:
        """A temporary file moves both of a folder's times at once."""
        return folder.modified != int(folder.stamp.split(":")[1]) or self.has_attributes(folder)

    def has_attributes(self, node: Node) -> bool:
        return isinstance(sandbox := self.session.sandbox, Tree) and sandbox.has_attributes(node.path)

    @property
    def first_files(self) -> Iterable[str]:
        """Of an installed package, only its folder is among them."""
        return self._start.keys()

    def has(self, path: str) -> bool:
        return self._node(path) is not None

    def provide(self, nodes: Iterable[Node]) -> None:
        """Add sample files where there is nothing yet. They are no trace, and go at the next reset."""
        if absent := [node for node in nodes if self._is_free(node.path)]:
            fresh = self.is_fresh()
            self.session.note_inputs()
            with suppress(BellglassError):  # an earlier script filled the disk
                self.session.put(map(self.mark, absent))
            self._surveyed, self._has_samples = None, True
            if fresh:
                self._expected = self._survey()

    @contextmanager
    def overlaid(self, nodes: Sequence[Node], folder: str, unwatched: str) -> Iterator[None]:
        """Have `nodes` among the first files for a while. `folder` is theirs; a reset leaves `unwatched` alone."""
        self.reset()  # or samples would count among the first files, with no content to put back
        start, contents = self._start, self._contents
        self.session.put(nodes)
        self._unwatched, self._surveyed = (unwatched,), None
        self._start = self._expected = self._survey()
        self._contents = contents | {node.path: node.content for node in nodes}
        yield
        self.session.collect()
        self.session.sandbox.remove(folder)
        self._start, self._contents, self._unwatched, self._surveyed = start, contents, (), None
        self.reset()

    def refresh(self) -> None:
        if not self.is_fresh():
            self.reset()

    def clear(self) -> None:
        """As `refresh`, but the samples go too. What runs next then depends on nothing that ran before."""
        if self._has_samples or not self.is_fresh():
            self.reset()

    def reset(self) -> None:
        """Put everything back. The record keeps what was changed."""
        session = self.session
        session.collect()
        now = self._survey()
        for path, node in now.items():
            start = self._start.get(path)
            if (start is None and posixpath.dirname(path) in self._start) or (start and start.kind != node.kind):
                session.sandbox.remove(path)
        lost = [node for path, node in self._start.items() if path not in now or not _same(node, now[path])]
        session.put(replace(node, content=self._contents.get(node.path, b"")) for node in filter(self._can_put, lost))
        # npm rewrites its own cache and index whenever it runs.
        if any(not self._can_put(node) and "/.npm/" not in node.path and "-lock." not in node.path for node in lost):
            self._note_unrestored()
        self._surveyed = None if lost else (len(session.steps), self._start)
        self._start = self._expected = self._survey()
        self._disturbed = self._has_samples = False

    def check_packages(self) -> None:
        """Call it after the last step."""
        inside = tuple(f"{folder}/" for folder in self._closed)
        if any(f"{path}/".startswith(inside) for path in self._changed_in_packages()):
            self._note_unrestored()

    def packages_are_whole(self) -> bool:
        return not self._changed_in_packages()

    def _changed_in_packages(self) -> list[str]:
        return [path for path, _ in _stamps(self.walk_packages()) ^ _stamps(self.own) if not _CACHE.search(path)]

    def walk_packages(self) -> list[Node]:
        return [node for folder in self.packages for node in self.session.sandbox.walk_own(folder)]

    def _note_unrestored(self) -> None:
        self.session.gaps.add("not-restored", "a script changed installed packages or large inputs under the next ones")

    def _can_put(self, node: Node) -> bool:
        return node.kind in ("dir", "symlink") or node.path in self._contents

    def _node(self, path: str) -> Node | None:
        return next(self.session.sandbox.walk(path), None)

    def _is_free(self, path: str) -> bool:
        """Say whether a file can go here without replacing anything or following a link."""
        parts = path.split("/")
        for length in range(2, len(parts) + 1):
            node = self._node("/".join(parts[:length]))
            if node is None or node.kind != "dir":
                return node is None
        return False

    def _survey(self) -> dict[str, Node]:
        """Return every file, walking them at most once after each step."""
        steps = len(self.session.steps)
        if self._surveyed is None or self._surveyed[0] != steps:
            nodes = (node for root in self._roots for node in self.session.sandbox.walk(root, self._closed))
            self._surveyed = steps, {node.path: node for node in nodes if not node.path.startswith(self._unwatched)}
        return self._surveyed[1]


def _stamps(nodes: Iterable[Node]) -> set[tuple[str, str]]:
    return {(node.path, node.stamp) for node in nodes if node.kind != "dir"}


def _folders(nodes: Iterable[Node]) -> set[tuple[str, int]]:
    return {(node.path, node.mode) for node in nodes if node.kind == "dir"}


def _same(one: Node, other: Node) -> bool:
    # A folder's stamp moves with every temporary file.
    return (one.kind, one.mode) == (other.kind, other.mode) and (one.kind == "dir" or one.stamp == other.stamp)
