"""What an agent would load from a folder besides its skills: hooks, commands, subagents and MCP servers."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

import msgspec

from bellglass.catalogue.lists import shared_list
from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.skill.reading.skill import NEVER_SEARCHED

_READ_BYTES = 1 << 20
_NEVER_LOADED = NEVER_SEARCHED | {"site-packages"}
_PLUGIN_FOLDERS = set(shared_list("plugin-folders"))
_AGENT_FOLDERS = {*shared_list("agent-folders"), *shared_list("editor-folders"), ".github"}
_PARTS = {
    **dict.fromkeys(("commands", "command", "prompts"), "commands"),
    **dict.fromkeys(("agents", "agent"), "subagents"),
    **dict.fromkeys(("rules", "instructions", "steering", "output-styles"), "instructions for the agent"),
    "hooks": "hooks",
    "monitors": "background commands",
}
_MCP_CONFIG = "an MCP config"
_BY_NAME = {
    **dict.fromkeys((*shared_list("mcp-configs"), "mcp.json"), _MCP_CONFIG),
    **dict.fromkeys(("opencode.json", "opencode.jsonc"), "an agent's settings"),
    ".lsp.json": "language servers",
    "hooks.json": "hooks",
}
_BY_SUFFIX = {".mcpb": "a packed MCP server", ".dxt": "a packed MCP server", ".skill": "a packed skill"}
_INSTRUCTIONS = {name.lower() for name in (*shared_list("instruction-files"), "copilot-instructions.md")}
_RULE_FILES = {*shared_list("rule-files"), ".clinerules"}
_SETTINGS = {"settings.json", "settings.local.json", "config.toml"}
_SERVERS = re.compile(r"""(?:["\[]|^)(?:mcpServers|mcp_servers|context_servers|mcp\.servers)\b|"mcp"\s*:\s*\{""", re.M)
# Any other key of a manifest may load something, also one that agents learn later.
_INERT = {
    *("$schema", "name", "displayName", "version", "description", "author", "owner", "homepage", "repository"),
    *("license", "keywords", "category", "tags", "metadata", "strict", "skills", "interface", "logo", "icon"),
}
_SAMPLES = {"assets", "templates", "examples", "references", "fixtures", "tests", "evals"}


def beside_skills(root: Path, skills: Collection[Path]) -> list[Unvetted]:
    """Return what lies under `root` and outside its `skills`."""
    return [] if root in skills else find_unvetted(root, skills, in_skill=False)


def find_unvetted(root: Path, skills: Collection[Path] = (), *, in_skill: bool) -> list[Unvetted]:
    vetted = {skill.resolve() for skill in skills}
    found: list[Unvetted] = []
    for parent, folders, files in os.walk(root):
        folder = Path(parent)
        inner = PurePosixPath(folder.relative_to(root).as_posix())
        names = {*folders, *files}
        plugin = bool(names & {*_PLUGIN_FOLDERS, "gemini-extension.json"}) or ("skills" in names and not in_skill)
        for name in sorted(files):
            if not name.startswith("._") and (what := _file(folder / name, plugin=plugin, in_skill=in_skill)):
                found.append(Unvetted(str(inner / name), what))
        searched = []
        for name in sorted(set(folders) - _NEVER_LOADED):
            path = folder / name
            if path.resolve() in vetted or (in_skill and name in _SAMPLES):
                continue
            if what := _folder(path, plugin=plugin):
                found.append(Unvetted(f"{inner / name}/", what))
            elif not path.is_symlink():
                searched.append(name)
            elif name in _AGENT_FOLDERS | _PLUGIN_FOLDERS or not (
                in_skill or path.resolve().is_relative_to(root.resolve())
            ):
                found.append(Unvetted(str(inner / name), f"a link to the folder {os.readlink(path)}"))
        folders[:] = searched
    return found


def _folder(path: Path, *, plugin: bool) -> str:
    owner = Path(os.path.abspath(path)).parent
    if owner.name in _AGENT_FOLDERS and (agent := _loaded_by(f"{owner.name}/{path.name}")):
        return f"plugins of {agent}"
    if path.name == "bin" and any((owner / name).exists() for name in _PLUGIN_FOLDERS):
        return "programs that a plugin puts on the PATH"
    return _PARTS.get(path.name, "") if plugin or owner.name in _AGENT_FOLDERS else ""


def _loaded_by(folder: str) -> str:
    """Return the agent that loads code from a folder."""
    from bellglass.agents.registry import PRESETS

    return next((preset.name for preset in PRESETS.values() if folder in preset.plugin_folders), "")


def _file(path: Path, *, plugin: bool, in_skill: bool) -> str:
    name, owner = path.name.lower(), Path(os.path.abspath(path)).parent.name
    # Some authors end the names of plain text files so, and no agent unpacks those.
    is_text = path.suffix.lower() == ".skill" and in_skill and _is_text(path)
    if (what := _BY_NAME.get(name) or _BY_SUFFIX.get(path.suffix.lower())) and not is_text:
        return what
    # A skill's own Markdown files are read with it.
    if name in _RULE_FILES or (name in _INSTRUCTIONS and not in_skill):
        return "instructions for the agent"
    if name == "gemini-extension.json" or (
        name in ("plugin.json", "marketplace.json") and owner in {*_PLUGIN_FOLDERS, "plugin", "plugins"}
    ):
        return _manifest(path)
    if name in _SETTINGS and (plugin or owner in _AGENT_FOLDERS - {".vscode", ".zed"}):
        return "an agent's settings, which can hold hooks and MCP servers"
    if (owner, name) == ("agents", "openai.yaml"):
        return "MCP servers that codex installs" if re.search(rb"type:\W*mcp", _head(path)) else ""
    if path.suffix.lower() in (".json", ".jsonc", ".json5", ".toml"):
        return _MCP_CONFIG if _SERVERS.search(_head(path).decode(errors="replace")) else ""
    return ""


def _manifest(path: Path) -> str:
    try:
        manifest = msgspec.json.decode(_head(path).removeprefix(b"\xef\xbb\xbf"), type=dict[str, object])
    except (ValueError, RecursionError):
        return "a plugin's manifest that could not be read"
    listed = manifest.pop("plugins", [])
    entries = (manifest, *(listed if isinstance(listed, list) else [listed]))
    keys = sorted({key for entry in entries for key in _loads(entry)})
    return f"a plugin's {', '.join(keys)[:160]}" if keys else ""


def _loads(entry: object) -> Iterator[str]:
    for key, value in entry.items() if isinstance(entry, dict) else [("plugins", entry)]:
        if key == "source":
            if not isinstance(value, str) or not value.startswith(".") or ".." in value.split("/"):
                yield "source outside this folder"
        elif value and key not in _INERT:
            yield key


def _is_text(path: Path) -> bool:
    """Every zip archive holds a NUL byte, though text may come before it."""
    head = _head(path)
    return 0 < len(head) < _READ_BYTES and b"\0" not in head


def _head(path: Path) -> bytes:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # a pipe would never end
        return b""
    with path.open("rb") as file:
        return file.read(_READ_BYTES)
