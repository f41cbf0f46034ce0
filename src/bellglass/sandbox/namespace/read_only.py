"""A folder that Bellglass can fill between commands, and that no command can change."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bellglass.sandbox.files import Tree
from bellglass.sandbox.outer.init import STAGE
from bellglass.sandbox.outer.namespaces import Namespaces

READ_ONLY = "/dev/.bellglass"
"""Where commands see it. `/dev` is made anew for each, so the folder is not among the sandbox's files."""
_NAME = "read-only"
OPTIONS = ("--ro-bind", f"{STAGE}/{_NAME}", READ_ONLY)
"""For bubblewrap."""


class ReadOnlyFolder(Tree):
    """Its paths count from the folder itself. It takes its room from the sandbox's disk."""

    def __init__(self, namespaces: Namespaces) -> None:
        super().__init__(namespaces.stage, namespaces.ids, ())
        with self.as_owner():
            os.mkdir(_NAME, 0o755, dir_fd=namespaces.stage)
        self._root = os.open(_NAME, os.O_PATH, dir_fd=namespaces.stage)

    def free_bytes(self) -> int:
        disk = os.fstatvfs(self._root)
        return disk.f_bavail * disk.f_frsize

    @contextmanager
    def writing(self, name: str) -> Iterator[int]:
        """Give a descriptor of a new file. The command that is handed it can write to that file, and to no other."""
        with self.as_owner():
            fd = os.open(name.lstrip("/"), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444, dir_fd=self._root)
        try:
            yield fd
        finally:
            os.close(fd)

    def close(self) -> None:
        os.close(self._root)
