"""Which of a package's programs is its MCP server, if it has one."""

import re
from collections.abc import Collection, Iterable

_MCP = re.compile(r"mcp|model.?context.?protocol", re.IGNORECASE)


def mentions_mcp(said: Iterable[object]) -> bool:
    return any(_MCP.search(str(one)) for one in said)


def choose_program(package: str, programs: Collection[str]) -> str:
    """Prefer one that is named for MCP, and then the one that is named for the package."""
    # A name goes into a command, where it must not pass for an option.
    names = [name for name in programs if re.fullmatch(r"\w[\w.-]*", name)]
    return min(names, key=lambda name: (not _MCP.search(name), name != package, len(name), name), default="")
