"""What agents load from a project or a home by itself: their own folders, instruction files and MCP configs."""

import re
from pathlib import Path

from bellglass.catalogue.lists import shared_list
from bellglass.subjects.plugin.formats.components.hooks import read_hooks
from bellglass.subjects.plugin.formats.components.programs import read_language_servers, read_modules, read_program
from bellglass.subjects.plugin.formats.components.prompts import Kind, read_prompts, read_skills
from bellglass.subjects.plugin.formats.components.servers import read_config, read_table
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.layout import HEAD_BYTES, head_of
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.formats.settings import (
    read_editor_settings,
    read_opencode,
    read_settings,
    read_variables,
)
from bellglass.subjects.plugin.plugin import BUNDLES, BundlePart, UnknownPart

_PROMPTS: dict[str, Kind] = {
    **dict.fromkeys(("commands", "command", "prompts"), "command"),
    **dict.fromkeys(("agents", "agent", "mode", "modes", "chatmodes"), "subagent"),
    **dict.fromkeys(("rules", "instructions", "steering", "output-styles", "agent-memory"), "instructions"),
}
_MODULES = {"opencode": ("plugin", "plugins", "tool", "tools"), "pi": ("extensions",)}
_WORKFLOWS = {"claude": (".js",), "windsurf": (".md",)}
_SETTINGS = ("settings.json", "settings.local.json", "config.toml")
_INSTRUCTIONS = {name.lower() for name in (*shared_list("instruction-files"), "copilot-instructions.md")}
_CONFIGS = (".json", ".jsonc", ".json5", ".toml")
_RULE_FILES = {*shared_list("rule-files"), ".clinerules", ".roomodes"}
_MCP_CONFIGS = {*shared_list("mcp-configs"), "mcp.json"}
_SERVERS = re.compile(rb"""(?:["\[]|^)(?:mcpServers|mcp_servers|context_servers|mcp\.servers)\b|"mcp"\s*:\s*\{""", re.M)
_STARTS = re.compile(rb"(?i)(?:command|url|servers)\b")
_SAMPLE = re.compile(r"example|sample|template|schema")
_MANIFESTS = {"plugin.json", "marketplace.json", "gemini-extension.json"}


def is_loaded(agent: str, name: str) -> bool:
    """Say whether `read_agent_folder` looks at an entry of this name."""
    return name.lower() in (*_PROMPTS, *_MODULES.get(agent, ()), *_SETTINGS, "workflows", "hooks", "hooks.json")


def read_agent_folder(reader: Reader, folder: str) -> None:
    """Read `.claude` or the like. Its skills and MCP configs are found as they are anywhere else."""
    if not reader.inside(folder):
        return
    within = "" if folder == "." else f"{folder}/"
    for name, kind in _PROMPTS.items():
        suffixes = (".md", ".mdc", ".txt", *((".toml",) if kind != "instructions" else ()))
        if reader.has_folder(within + name):
            read_prompts(reader, kind, within + name, suffixes)
    if reader.agent in _WORKFLOWS:
        read_prompts(reader, "command", f"{within}workflows", _WORKFLOWS[reader.agent])
    for name in _MODULES.get(reader.agent, ()):
        read_modules(reader, within + name)
    if reader.agent in _MODULES:
        _read_install_scripts(reader, reader.table(f"{within}package.json"))
    if reader.agent in ("copilot", "kiro"):
        for named, real in reader.files(f"{within}hooks"):
            if named.endswith((".json", ".hook")):
                read_hooks(reader, reader.document(real))
    read_hooks(reader, reader.document(f"{within}hooks.json"))
    if reader.agent not in ("vscode", "zed", "copilot"):
        for name in _SETTINGS:
            read_settings(reader, reader.table(within + name))
    if reader.agent == "copilot":
        for name in _SETTINGS:
            read_settings(reader, reader.table(f"{within}copilot/{name}"))
    elif reader.agent == "vscode":
        read_editor_settings(reader, reader.table(f"{within}settings.json"))
    elif reader.agent == "gemini":
        read_prompts(reader, "instructions", f"{within}system.md")
        for file in filter(None, (reader.inside(f"{within}sandbox.{end}") for end in ("bashrc", "Dockerfile"))):
            reader.parts.append(UnknownPart(file, "commands that set up Gemini's own sandbox"))
        read_variables(reader, f"{within}.env")


def is_instructions(name: str, *, in_skill: bool) -> bool:
    """A skill's own Markdown files are read with it."""
    return name.lower() in _RULE_FILES or (name.lower() in _INSTRUCTIONS and not in_skill)


def may_be_config(name: str) -> bool:
    return name.lower().endswith((*_CONFIGS, *BUNDLES, ".skill", "openai.yaml"))


def read_config_file(reader: Reader, path: str) -> None:
    """Read a file that declares code, if it is one. Its project is the reader's root."""
    folder, _, name = path.rpartition("/")
    name, suffix = name.lower(), Path(path).suffix.lower()
    if name in ("opencode.json", "opencode.jsonc"):
        read_opencode(reader, reader.table(path), folder or ".")
    elif name == ".mcp.json" or (name == "mcp.json" and (reader.agent or _STARTS.search(head_of(reader.root / path)))):
        read_table(reader, reader.document(path))
    elif name == "hooks.json" and reader.agent:
        read_hooks(reader, reader.document(path))
    elif name == ".lsp.json":
        read_language_servers(reader, reader.document(path))
    elif suffix in (*BUNDLES, ".skill"):
        # Some authors end the names of plain text files so, and no agent unpacks those.
        if (real := reader.inside(path)) and not (suffix == ".skill" and _is_text(reader.root / real)):
            reader.parts.append(BundlePart(real))
    elif name == "openai.yaml":
        if re.search(rb"type:\W*mcp", head_of(reader.root / path)):
            reader.parts.append(UnknownPart(path, "MCP servers that Codex installs"))
    elif name in _MCP_CONFIGS or (
        suffix in _CONFIGS
        and not (name in _MANIFESTS or _SAMPLE.search(name))
        and _SERVERS.search(head_of(reader.root / path))
    ):
        read_config(reader, reader.document(path))


def read_package(reader: Reader, package: Node) -> None:
    """Read an npm package that opencode or Pi loads as a plugin."""
    reader.version = package["version"].text
    if reader.agent == "opencode":
        exported = package["exports"]["./server"] or package["exports"]["."] or package["exports"]
        entry = exported["import"] or exported["default"] or exported
        modules = [one for one in (entry["default"], entry, package["main"], package["module"]) if one.text][:1]
        if not modules:
            read_modules(reader, "index.js")
    else:
        modules = list(package["pi"]["extensions"].each())
    for path in filter(None, map(reader.declared, modules)):
        read_modules(reader, path)
    for path in filter(None, map(reader.declared, package["pi"]["skills"].each())):
        read_skills(reader, path)
    for path in filter(None, map(reader.declared, package["pi"]["prompts"].each())):
        read_prompts(reader, "command", path)
    _read_install_scripts(reader, package)


def _read_install_scripts(reader: Reader, package: Node) -> None:
    for script in package["scripts"].entries():
        if script.key in ("preinstall", "install", "postinstall"):
            read_program(reader, "helper", script.key, script)


def _is_text(file: Path) -> bool:
    """Every zip archive holds a NUL byte, though text may come before it."""
    head = head_of(file)
    return 0 < len(head) < HEAD_BYTES and b"\0" not in head
