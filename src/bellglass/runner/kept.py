"""The changed files that a record keeps, and its limits on them."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bellglass.capture.gaps import Gaps
from bellglass.record.run import FileChange
from bellglass.sandbox.protocol import Node

MOST_FILE_BYTES = 32 << 20
MOST_KEPT_BYTES = 512 << 20
MOST_KEPT_FILES = 20_000
MOST_LISTED_BYTES = 64 << 20
"""Of `run.json`, for its list of changes. A subject can make gigabytes of paths that take no room on its disk."""
_ENTRY_BYTES = 180
_LONGEST_KEPT_NAME = 1024


class KeptFiles:
    """One serves all the sandboxes of a run."""

    def __init__(self, folder: Path, gaps: Gaps) -> None:
        self._folder, self._gaps = folder, gaps
        self._bytes, self._files, self._listing = MOST_KEPT_BYTES, MOST_KEPT_FILES, MOST_LISTED_BYTES
        self._rounds = 0
        self._names: dict[tuple[str, str, bytes], str] = {}
        """By area, path and the hash of the content."""
        self._lock = threading.Lock()

    @contextmanager
    def round(self) -> Iterator[None]:
        """Keep files within it. Each round that lists a change has a folder of its own."""
        with self._lock:
            before = self._listing
            yield
            self._rounds += self._listing < before

    @property
    def can_list(self) -> bool:
        return self._listing > 0

    def count(self, change: FileChange) -> None:
        # What is stored is named twice: here, and with its hash.
        names = [change.path, change.target, *(change.stored, change.before) * 2]
        self._listing -= _ENTRY_BYTES + len(json.dumps(names))

    def fits(self, node: Node) -> bool:
        """Take the room for a file, if there is some."""
        if node.kind != "file" or node.size > min(MOST_FILE_BYTES, self._bytes) or not self._files:
            return False
        self._bytes -= node.size
        self._files -= 1
        return True

    def keep(self, area: str, path: str, chunks: Iterable[bytes]) -> str:
        """Return the file's name in the record, which is an earlier round's if that left the same content there."""
        name = _stored_name(f"{area}/.round-{self._rounds}" if self._rounds else area, path)
        file = self._folder / name
        digest = hashlib.sha256()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as output:
                for chunk in chunks:
                    output.write(chunk)
                    digest.update(chunk)
        except OSError as error:
            # The events matter more, and may fit in the room that this gives back.
            with suppress(OSError):
                file.unlink()
            self._gaps.add("file-unwritten", f"a changed file could not be written to the record: {error.strerror}")
            return ""
        first = self._names.setdefault((area, path, digest.digest()), name)
        if first != name:
            with suppress(OSError):  # Its folder holds other files.
                file.unlink()
                os.removedirs(file.parent)
        return first


def _stored_name(area: str, path: str) -> str:
    """Return the path itself where that is safe on the host, and otherwise its hash."""
    parts = path.split("/")[1:]
    # A kept repository would run the subject's git config the next time the user's shell or editor calls git there.
    plain = path.isprintable() and not {"", ".", "..", ".git", "HEAD"} & set(parts) and not path.startswith("/.")
    if plain and len(parts) < 64 and len(path.encode()) < _LONGEST_KEPT_NAME:
        return f"{area}{path}"
    return f"{area}/.renamed/{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}"
