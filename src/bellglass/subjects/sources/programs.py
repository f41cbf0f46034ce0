"""Which of a package's programs is its MCP server, if it has one."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from bellglass.errors import BellglassError
from bellglass.record.sections.skill import Unvetted
from bellglass.textfile import read_text
from bellglass.tomlfile import parse_json, parse_toml

_MCP = re.compile(r"mcp|model.?context.?protocol", re.IGNORECASE)
_LIBRARY = re.compile(r"@modelcontextprotocol/|(?:fast)?mcp(?![\w.-])")


def mentions_mcp(said: Iterable[object]) -> bool:
    return any(_MCP.search(str(one)) for one in said)


def choose_program(package: str, programs: Collection[str]) -> str:
    """Prefer one that is named for MCP, and then the one that is named for the package."""
    # A name goes into a command, where it must not pass for an option.
    names = [name for name in programs if re.fullmatch(r"\w[\w.-]*", name)]
    return min(names, key=lambda name: (not _MCP.search(name), name != package, len(name), name), default="")


def server_source(folder: Path) -> Unvetted | None:
    """Say if a folder is the source of an MCP server, which is not built and so is not started."""
    node, python = _manifest(folder / "package.json"), _manifest(folder / "pyproject.toml")
    for file, registry, table, programs in (
        ("package.json", "npm", node, "bin"),
        ("pyproject.toml", "pypi", python.get("project"), "scripts"),
    ):
        needs = table.get("dependencies") if isinstance(table, dict) and table.get(programs) else None
        if table and isinstance(needs, list | dict) and any(_LIBRARY.match(str(one)) for one in needs):
            how = f"vet {registry}:{str(table.get('name', 'NAME'))[:80]}, or build it and use `vet --mcp -- COMMAND`"
            return Unvetted(file, f"the source of an MCP server: {how}")
    return None


def _manifest(file: Path) -> dict[str, Any]:
    try:
        text = read_text(file) if file.is_file() else ""
        data = (parse_toml if file.suffix == ".toml" else parse_json)(text, str(file)) if text else {}
    except BellglassError:  # Nor could an installer build it.
        return {}
    return data if isinstance(data, dict) else {}
