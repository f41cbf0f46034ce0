"""A host folder as files to put in a sandbox."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.record import holds_earlier_runs
from bellglass.sandbox.protocol import Node


def host_tree(folder: Path, path: str, skip: Collection[Path] = ()) -> Iterator[Node]:
    """Yield a host folder as nodes under `path`. Links stay links; sockets, pipes and earlier records stay behind."""
    yield Node(path, "dir", 0o755)
    pending = [(folder.resolve(), path.rstrip("/"))]
    while pending:
        source, place = pending.pop()
        try:
            entries = [(entry, entry.lstat().st_mode) for entry in sorted(source.iterdir())]
        except OSError as error:
            raise BellglassError(f"Cannot read {source}: {error.strerror}", "Check the folder") from None
        for entry, mode in entries:
            inside = f"{place}/{entry.name}"
            if stat.S_ISLNK(mode):
                yield Node(inside, "symlink", target=os.readlink(entry))
            elif stat.S_ISREG(mode):
                yield Node(inside, mode=mode & 0o777 | 0o600, content=entry)
            elif stat.S_ISDIR(mode) and entry not in skip and not holds_earlier_runs(entry):
                yield Node(inside, "dir", mode & 0o777 | 0o700)
                pending.append((entry, inside))
