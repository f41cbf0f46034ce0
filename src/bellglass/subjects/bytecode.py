"""Our own Python code, for a sandbox to run."""

import marshal
import sys
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from bellglass.sandbox.protocol import Node

_UNCHECKED_BYTECODE = MAGIC_NUMBER + b"\1" + bytes(11)


def with_bytecode(file: Path, folder: str) -> Iterator[Node]:
    """Yield a module for a folder there. No step then has to compile it, if the sandbox's Python is of our version."""
    yield (node := Node(f"{folder}/{file.name}", content=file.read_bytes()))
    code = marshal.dumps(compile(file.read_bytes(), node.path, "exec", dont_inherit=True, optimize=0))
    yield Node(
        f"{folder}/__pycache__/{file.stem}.{sys.implementation.cache_tag}.pyc", content=_UNCHECKED_BYTECODE + code
    )
