"""A sandbox's file as a value. A microVM's guest imports this, and so do systems that have no sandbox."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bellglass.record.run import FileKind


@dataclass(frozen=True)
class Node:
    """A file going into or coming out of a sandbox."""

    path: str
    kind: "FileKind" = "file"
    mode: int = 0o644
    content: bytes | Path = b""
    """Going in: the bytes, or a host file to read them from."""
    target: str = ""
    size: int = 0
    stamp: str = ""
    """Coming out: differs whenever the file has been changed or replaced."""
    modified: int = 0
    """The time of change, in nanoseconds, if it is known. Only a file's is put: bytecode and git's index go by it."""
