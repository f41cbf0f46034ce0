"""Whether a file's content lives on: edited, copied, converted, packed or unpacked."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

from bellglass.analysis.context import contents
from bellglass.record.record import Record
from bellglass.record.run import FileChange

COMPARED = 1 << 16
_MOST_CANDIDATES = 50
_MOST_UNPACKED = 16 << 20
_SAMPLE = 256
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst")
_WORDS = re.compile(rb"[\w\x80-\xff]+")
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_Key = TypeVar("_Key")


class SurvivingContent:
    """The files that a job created in its workspace, in which a deleted input may be found again."""

    def __init__(self, record: Record, created: Iterable[FileChange]) -> None:
        """`created` is read only once an input is missing, which after most steps none is."""
        self._record, self._unread = record, created

    @cached_property
    def _created(self) -> list[FileChange]:
        return list(self._unread)

    @cached_property
    def _by_size(self) -> dict[int, list[FileChange]]:
        return self._grouped(lambda change: change.size)

    @cached_property
    def _by_stem(self) -> dict[str, list[FileChange]]:
        return self._grouped(lambda change: _stem(change.path))

    def _grouped(self, key: Callable[[FileChange], _Key]) -> dict[_Key, list[FileChange]]:
        groups: dict[_Key, list[FileChange]] = defaultdict(list)
        for change in self._created:
            groups[key(change)].append(change)
        return groups

    def hold(self, path: str, size: int, stored: str) -> bool:
        """Say whether they hold the input at `path`, whose content the record has under `stored`, if at all."""
        before = contents.head(self._record, stored, COMPARED)
        copies = self._by_size.get(size, [])[:_MOST_CANDIDATES]
        if not before:
            return any(posixpath.basename(copy.path) == posixpath.basename(path) for copy in copies)
        if any(before == self._head(copy) for copy in copies) or before in self._packed:
            return True
        # One of many compressed files may be beyond those that are opened together.
        compressed = self._by_stem.get(posixpath.basename(path), [])[:_MOST_CANDIDATES]
        if any(before in _opened(contents.head(self._record, one.stored)) for one in compressed):
            return True
        if path.endswith(_ARCHIVES):
            inside = _opened(contents.head(self._record, stored))
            named = self._by_stem.get(_stem(_stem(path)), [])
            files = [change for change in (*named, *self._created) if change.size and change.stored][:_MOST_CANDIDATES]
            return any(self._head(change)[:_SAMPLE] in inside for change in files)
        converted = self._by_stem.get(_stem(path), [])[:_MOST_CANDIDATES]
        return any(resembles(before, self._head(new), new.size / max(size, 1)) for new in converted if new.stored)

    def _head(self, change: FileChange) -> bytes:
        return contents.head(self._record, change.stored, COMPARED)

    @cached_property
    def _packed(self) -> bytes:
        packed = bytearray()
        for archive in [change for change in self._created if change.path.endswith(_ARCHIVES)][:_MOST_CANDIDATES]:
            if len(packed) < _MOST_UNPACKED:
                packed += _opened(contents.head(self._record, archive.stored))
        return bytes(packed)


def resembles(before: bytes, after: bytes, growth: float) -> bool:
    """Tell an edit from a replacement: a binary file keeps its format, and a text a fair part of its words."""
    if before == after:
        return True
    if b"\0" in before:
        return before[:4] == after[:4] and growth > 0.01
    # Enough random bytes hold every short word.
    if is_noise(after) and not is_noise(before):
        return False
    words = set(_WORDS.findall(before.lower()))
    return len(words.intersection(_WORDS.findall(after.lower()))) >= 0.3 * len(words)


def is_noise(data: bytes) -> bool:
    """One random byte in twelve is a control character that no text has."""
    return len(_CONTROLS.findall(data)) > len(data) / 40


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _opened(archive: bytes) -> bytes:
    """Return an archive followed by whatever is compressed in it."""
    from bellglass.analysis.decoding.unpacking import unpack

    opened, work = bytearray(archive), _MOST_UNPACKED
    for stream in unpack(archive, lambda: _MOST_UNPACKED):
        opened += stream.data
        work -= stream.read + len(stream.data) + _SAMPLE
        if work <= 0:
            break
    return bytes(opened)
