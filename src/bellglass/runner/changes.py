"""What the subject created, changed and deleted."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import msgspec

from bellglass.capture.gaps import Gaps
from bellglass.record.run import Change, FileChange
from bellglass.runner.kept import MOST_LISTED_BYTES, KeptFiles
from bellglass.sandbox.protocol import Node, Sandbox

MOST_BEFORE_BYTES = 1 << 20
_SHORT_PATH = 256
_MOST_LEARNT_BYTES = 32 << 20
_PATH_MAX = 4096
_START_UP = re.compile(
    r"(?:/lib(?:/python[^/]*(?:/site-packages(?:/[^/]*\.pth|/(?:site|user)customize(?:\.pyc?|/__init__\.py)?)?)?)?"
    r"|/global(?:/etc(?:/npmrc)?)?)?"
)
"""Within an ignored tree, what Python and npm load each time that they start, and the folders on the way there."""


class ChangeWatch:
    """Compares a sandbox's files before and after, and keeps what changed as plain files in the record."""

    def __init__(self, sandbox: Sandbox, kept: KeptFiles, workspace: str, roots: Iterable[str], gaps: Gaps) -> None:
        self._sandbox = sandbox
        self.kept = kept
        self.roots = list(roots)
        self._gaps = gaps
        self._sources: dict[str, bytes | Path] = {}
        self._links: dict[str, str] = {}
        self._changed: set[str] = set()
        self._workspace = f"{workspace.rstrip('/')}/"
        self._stamps: dict[str, str] = {}
        self._room = _MOST_LEARNT_BYTES
        self.prepared = False
        """Whether a set-up command has run, and so may have changed what was put in."""
        self.step: int | None = None
        """The last one that was watched."""
        self.before: dict[str, Node] | None = None
        self.changes: list[FileChange] = []
        """A path is listed again for each round in which it changed."""
        self.ignored: list[str] = []

    def note(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """Pass on files that are going in, remembering their content for later comparison."""
        for node in nodes:
            self._sources[node.path] = node.content
            yield node

    def begin(self) -> dict[str, Node]:
        """Start a round, unless one is under way, and return the files as it found them."""
        if self.before is None:
            self.before = self._survey()
            fresh = (node for node in self.before.values() if node.target and node.path not in self._changed)
            self._links |= {node.path: node.target for node in fresh}
            self._learn(self.before.values())
        return self.before

    def _learn(self, nodes: Iterable[Node]) -> None:
        """Keep the content of files that a set-up command or an image made, which are on no host path."""
        for node in nodes:
            stamp = self._stamps.get(node.path)
            wanted = node.kind == "file" and node.path.startswith(self._workspace) and "/.git/objects/" not in node.path
            known = stamp == node.stamp or (node.path in self._sources and not stamp and not self.prepared)
            if wanted and not known and node.size <= min(MOST_BEFORE_BYTES, self._room):
                self._room -= node.size
                self._sources[node.path] = b"".join(self._sandbox.read(node.path, node.size))
            self._stamps[node.path] = node.stamp

    def collect(self) -> None:
        """End the round, if there is one."""
        before, self.before = self.before, None
        if before is None:
            return
        after = self._survey(before)
        gone = [node for path, node in before.items() if path not in after and not self._is_ignored(path)]
        # Inputs and small files first: a flood of large ones must not crowd out the config file that matters.
        present = sorted(after.values(), key=lambda node: (node.path not in before, node.size))
        changes = []
        namesakes: dict[tuple[str, int], list[Node]] = {}
        for node in before.values():
            if node.kind == "file" and node.path.startswith(self._workspace):
                namesakes.setdefault((os.path.basename(node.path), node.size), []).append(node)
        with self.kept.round():
            for node in (*gone, *present):
                old, new = before.get(node.path), after.get(node.path)
                if old and new and self._same(old, new):
                    continue
                self._changed.add(node.path)
                if self.kept.can_list:
                    change = self._change(old, new)
                    twins = namesakes.get((os.path.basename(node.path), node.size))
                    if twins and not old and node.kind == "file" and not self._is_copy(node, twins):
                        change = msgspec.structs.replace(change, lookalike=True)
                    changes.append(change)
                else:
                    self._too_many()
        self.changes += sorted(changes, key=lambda change: change.path)

    def first_link(self, path: str) -> str | None:
        """Return what a path pointed to before the subject could change it."""
        return self._links.get(path) or (None if path in self._changed else self._sandbox.readlink(path))

    def _is_ignored(self, path: str) -> bool:
        return any(path == folder or path.startswith(f"{folder}/") for folder in self.ignored)

    def _is_start_up(self, path: str) -> bool:
        return any(path.startswith(folder) and _START_UP.fullmatch(path, len(folder)) for folder in self.ignored)

    def _too_many(self) -> None:
        self._gaps.add("unlisted-changes", "there were more changed files than a record can list")

    def _survey(self, known: Container[str] = ()) -> dict[str, Node]:
        found, room = {}, MOST_LISTED_BYTES
        ignored = tuple(f"{folder}/" for folder in self.ignored)
        for node in (node for root in self.roots for node in self._walk(root, ignored)):
            if len(node.path) > _SHORT_PATH and node.path not in known and (room := room - len(node.path)) < 0:
                self._too_many()
            else:
                found[node.path] = node
        if any(len(path) > _PATH_MAX // 4 and len(os.fsencode(path)) >= _PATH_MAX for path in found):
            self._gaps.add("deep-folder", "a folder is nested too deeply for its files to be collected")
        return found

    def _walk(self, root: str, ignored: tuple[str, ...]) -> Iterator[Node]:
        closed: set[str] = set()
        for node in self._sandbox.walk(root, closed):
            if not f"{node.path}/".startswith(ignored):
                yield node
            elif not self._is_start_up(node.path):
                closed.add(node.path)
            elif node.kind != "dir":
                yield node

    def _change(self, old: Node | None, new: Node | None) -> FileChange:
        node = new or old
        assert node
        stored = earlier = ""
        if new and self.kept.fits(new):
            stored = self.kept.keep("files", new.path, self._sandbox.read(new.path, new.size))
        if old and (original := self._original(old)) is not None and self.kept.fits(old):
            earlier = self.kept.keep("raw/before", old.path, [original])
        how: Change = "deleted" if new is None else "changed" if old else "created"
        change = FileChange(
            node.path, how, node.kind, node.size, node.mode, node.target, stored, earlier, step=self.step
        )
        self.kept.count(change)
        return change

    def _same(self, old: Node, new: Node) -> bool:
        if (old.kind, old.mode, old.target, old.size) != (new.kind, new.mode, new.target, new.size):
            return False
        if old.kind != "file" or old.stamp == new.stamp:
            return True
        original = self._original(old)
        return original is not None and original == b"".join(self._sandbox.read(new.path, new.size))

    def _is_copy(self, new: Node, inputs: list[Node]) -> bool:
        if new.size > MOST_BEFORE_BYTES:
            return False
        content = b"".join(self._sandbox.read(new.path, new.size))
        # The likeliest first, since many inputs can share a name and size.
        likely = sorted(inputs, key=lambda old: not new.path.endswith(old.path[len(self._workspace) - 1 :]))
        return any(self._original(old) == content for old in likely[:8])

    def _original(self, node: Node) -> bytes | None:
        source = self._sources.get(node.path)
        if node.kind != "file" or node.size > MOST_BEFORE_BYTES:
            return None
        if isinstance(source, Path):
            source = source.read_bytes() if source.is_file() and source.stat().st_size == node.size else None
        return source if source is not None and len(source) == node.size else None
