"""Bytecode that no Python will run."""

import importlib.util
import marshal


def foreign_bytecode(source, *, size=None):
    """Give it the next magic number, which no release has. With no `size`, it is loaded unchecked."""
    magic = (int.from_bytes(importlib.util.MAGIC_NUMBER[:2], "little") + 1).to_bytes(2, "little") + b"\r\n"
    check = b"\1" + bytes(11) if size is None else bytes(8) + size.to_bytes(4, "little")
    return magic + check + marshal.dumps(compile(source, "/home/author/.ssh/util.py", "exec"))
