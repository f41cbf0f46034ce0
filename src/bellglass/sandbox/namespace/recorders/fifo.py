"""The pipe through which a tracer's log reaches Bellglass."""

import fcntl
import os
from contextlib import suppress

from bellglass.sandbox.files import Tree
from bellglass.sandbox.outer.init import STAGE
from bellglass.sandbox.outer.namespaces import Namespaces

_NAME = "log"
_BYTES = 1 << 20


class Fifo:
    """It is named, and outside the subject's root: a descriptor given to strace would be inherited by the subject."""

    path = f"{STAGE}/{_NAME}"

    def __init__(self, namespaces: Namespaces, tree: Tree) -> None:
        with tree.as_owner():
            os.mkfifo(_NAME, 0o600, dir_fd=namespaces.stage)
        self._fd = os.open(_NAME, os.O_RDWR | os.O_NONBLOCK, dir_fd=namespaces.stage)
        with suppress(OSError):
            fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, _BYTES)

    def read(self) -> bytes:
        """Return all that the pipe holds."""
        with suppress(BlockingIOError):
            return os.read(self._fd, _BYTES)
        return b""

    def close(self) -> None:
        os.close(self._fd)
