"""Telling a plugin, or an agent's own folder, by where its files lie."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from bellglass.catalogue.lists import shared_list

HEAD_BYTES = 1 << 20
_AGENT_FOLDERS = {*shared_list("agent-folders"), *shared_list("editor-folders"), ".github", ".pi"}
_AGENTS = {".github": "copilot", ".agents": "codex"}
_MANIFEST_FOLDER = re.compile(r"\.(?:([a-z]+)-)?plugin")
# Most of these names have other uses too, so what the file holds decides.
_AT_ROOT = (
    ("plugin.json", "copilot", rb'agent-plugins\.org|"(?:skills|agents|hooks|mcpServers)"\s*:'),
    ("gemini-extension.json", "gemini", rb""),
    ("manifest.json", "mcpb", rb'"(?:dxt_version|mcp_config|entry_point)"\s*:'),
    ("package.json", "opencode", rb'"@opencode-ai/plugin"|"main"\s*:\s*"(?:\./)?\.opencode/'),
    ("package.json", "pi", rb'"pi"\s*:\s*\{'),
)


def agent_of(folder: Path) -> str:
    """Return the agent whose own folder this is, if any."""
    whole = Path(os.path.abspath(folder).lower())
    if whole.parts[-2:] == (".config", "opencode"):
        return "opencode"
    return _AGENTS.get(whole.name, whole.name[1:]) if whole.name in _AGENT_FOLDERS else ""


def manifest_folders(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each folder that may hold a manifest, with its agent. Claude Code's comes first."""
    for name in sorted(names, key=lambda name: (name != ".claude-plugin", name)):
        if match := _MANIFEST_FOLDER.fullmatch(name.lower()):
            yield name, match[1] or "copilot"
    if ".github" in names:
        yield ".github/plugin", "copilot"


def manifests_of(root: Path, names: Collection[str]) -> list[tuple[str, str]]:
    """Return each manifest of a folder that holds `names`, with its agent."""
    found = [(f"{folder}/plugin.json", agent) for folder, agent in manifest_folders(names)]
    found = [(file, agent) for file, agent in found if os.path.lexists(root / file)]
    at_root = [
        (name, agent) for name, agent, sign in _AT_ROOT if name in names and re.search(sign, head_of(root / name))
    ]
    return found + at_root if at_root and not (agent_of(root) or _holder(root)) else found


def manifest_root(file: Path) -> Path | None:
    """Return the plugin or marketplace whose manifest a file is, if it is one."""
    folder = file.parent
    if file.name in ("plugin.json", "marketplace.json") and (holder := _holder(folder)):
        return above(above(folder)) if "/" in holder else above(folder)
    return folder if manifests_of(folder, [file.name]) else None


def above(folder: Path) -> Path:
    """Return the parent, also of `.`. A relative path gives a relative one."""
    return Path(os.path.normpath(folder / ".."))


def head_of(file: Path) -> bytes:
    """Return a file's start, to tell what it is. Without its NUL bytes, UTF-16 looks like ASCII."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):  # a pipe would never end
        return b""
    with file.open("rb") as opened:
        head = opened.read(HEAD_BYTES)
    return head.replace(b"\0", b"") if head.startswith((b"\xff\xfe", b"\xfe\xff")) else head


def _holder(folder: Path) -> str:
    whole = Path(os.path.abspath(folder))
    if (last_two := "/".join(whole.parts[-2:])) in (".github/plugin", ".agents/plugins"):
        return last_two
    return whole.name if _MANIFEST_FOLDER.fullmatch(whole.name) else ""
