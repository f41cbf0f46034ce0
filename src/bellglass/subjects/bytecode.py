"""Our own Python code, for a sandbox to run."""

import marshal
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import cast

from bellglass.sandbox.protocol import Node

_UNCHECKED_BYTECODE = MAGIC_NUMBER + b"\1" + bytes(11)


def with_bytecode(file: Path, folder: str) -> Iterator[Node]:
    """Yield a module for a folder there. No step then has to compile it, if the sandbox's Python is of our version."""
    yield (node := Node(f"{folder}/{file.name}", content=file.read_bytes()))
    # Our own cache of bytecode spares each vet the compiling.
    code = cast(CodeType, SourceFileLoader(file.stem, str(file)).get_code(file.stem))
    cached = f"{folder}/__pycache__/{file.stem}.{sys.implementation.cache_tag}.pyc"
    yield Node(cached, content=_UNCHECKED_BYTECODE + marshal.dumps(_moved(code, node.path)))


def _moved(code: CodeType, path: str) -> CodeType:
    """The subject is to learn no path of the host."""
    constants = (_moved(one, path) if isinstance(one, CodeType) else one for one in code.co_consts)
    return code.replace(co_filename=path, co_consts=tuple(constants))
