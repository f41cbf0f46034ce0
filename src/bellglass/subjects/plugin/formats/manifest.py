"""`plugin.json` as Claude Code defines it. Codex, Cursor, Copilot and others read the same keys from their own."""

import os
from pathlib import Path

from bellglass.subjects.plugin.formats.components import programs, servers
from bellglass.subjects.plugin.formats.components.hooks import read_hooks
from bellglass.subjects.plugin.formats.components.prompts import (
    Kind,
    read_inline,
    read_prompts,
    read_skill,
    read_skills,
)
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.layout import head_of
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.formats.settings import read_settings
from bellglass.subjects.plugin.plugin import BUNDLES, BundlePart
from bellglass.subjects.skill.reading.skill import manifest_name

# Any other key may load something, also one that agents learn later.
INERT = {
    *("$schema", "id", "name", "displayName", "version", "description", "author", "owner", "publisher", "homepage"),
    *("repository", "repo", "bugs", "license", "keywords", "category", "categories", "tags", "metadata", "interface"),
    *("logo", "icon", "private", "engines", "themes", "evals", "relevance", "defaultEnabled", "domains"),
}
_OF_ENTRIES = {"source", "strict", "policy", "headers"}
_PROMPTS: dict[str, tuple[Kind, str, tuple[str, ...]]] = {
    "commands": ("command", "commands", (".md", ".mdc", ".txt", ".toml")),
    "workflows": ("command", "workflows", (".js",)),  # A script that can do no more than give subagents their prompts
    "agents": ("subagent", "agents", (".md", ".mdc", ".toml")),
    "outputStyles": ("instructions", "output-styles", (".md",)),
    "rules": ("instructions", "rules", (".md", ".mdc")),
}


def read_plugin(reader: Reader, manifest: Node, entry: Node | None = None, *, all_skills: bool = True) -> None:
    """Read what a manifest and a marketplace's entry declare, and the usual folders.

    Those count also where a manifest names others in their place: agents and their versions differ on that.
    """
    reader.version = manifest["version"].text or (entry["version"].text if entry else "")
    keys = [*manifest.entries(), *(one for one in (entry.entries() if entry else ()) if one.key not in _OF_ENTRIES)]
    keys += [inner for one in keys if one.key == "extensions" for space in one.entries() for inner in space.entries()]
    keys += [inner for one in keys if one.key == "experimental" for inner in one.entries()]
    for one in keys:
        for table in [one] if one.key == "userConfig" else (channel["userConfig"] for channel in one.each()):
            servers.read_options(reader, table)
    if manifest_name(reader.root):
        read_skill(reader, ".")
    elif all_skills:
        read_skills(reader, "skills")
    for one in keys:
        if one and one.key not in INERT and not one.key.startswith(("_", "//")):
            _read_key(reader, one)
    _read_usual_places(reader)


def _read_key(reader: Reader, node: Node) -> None:
    match node.key:
        case "skills" | "onboardingSkill":
            for path in filter(None, map(reader.declared, node.each())):
                read_skills(reader, path)
        case key if key in _PROMPTS:
            _read_prompts(reader, node)
        case "hooks":
            for table in reader.inline_or_files(node):
                read_hooks(reader, table)
        case "mcpServers":
            for one in node.each():
                _read_servers(reader, one)
        case "lspServers":
            for table in reader.inline_or_files(node):
                programs.read_language_servers(reader, table)
        case "monitors":
            for table in reader.inline_or_files(node):
                programs.read_monitors(reader, table)
        case "settings" if node.is_table:
            read_settings(reader, node)
        case "apps":
            for table in reader.inline_or_files(node):
                _read_apps(reader, table)
        case "headersHelper":
            programs.read_program(reader, "helper", node.key, node)
        case "skillInstructions":
            read_inline(reader, "instructions", node.key, node)
        case "dependencies":
            for one in node.each():
                if (name := one.text or one["name"].text) not in reader.neighbours or one["marketplace"]:
                    reader.unknown(one, f"the plugin {name[:80]}, which is installed with it: vet it too")
        case "userConfig" | "extensions" | "experimental" if node.is_table:
            pass
        case "channels":
            pass  # Each names one of its servers.
        case "sessionStart" if node.is_table and set(node.value) == {"skill"}:
            pass
        case _:
            reader.unknown(node)


def _read_prompts(reader: Reader, node: Node) -> None:
    kind, _, suffixes = _PROMPTS[node.key]
    for named in node.entries():
        read_inline(reader, kind, named.key, named["content"])
        if (named["source"] or not named["content"]) and (path := reader.declared(named["source"])):
            read_prompts(reader, kind, path, suffixes, named.key)
    for path in () if node.is_table else filter(None, map(reader.declared, node.each())):
        read_prompts(reader, kind, path, suffixes)


def _read_servers(reader: Reader, node: Node) -> None:
    if "://" in node.text:
        reader.unknown(node, "a bundle that the agent downloads: download it, and vet the file")
    elif node.text.lower().endswith(BUNDLES):
        if (path := reader.declared(node)) and (real := reader.inside(path)):
            reader.parts.append(BundlePart(real))
    else:
        for table in reader.inline_or_files(node):
            servers.read_table(reader, table)


def _read_apps(reader: Reader, table: Node) -> None:
    for app in (table["apps"] if table["apps"].value is not None else table).entries():
        reader.unknown(app, f"the app {app.key[:80]}, which runs at its provider and cannot be vetted")


def _read_usual_places(reader: Reader) -> None:
    for kind, folder, suffixes in _PROMPTS.values():
        # A skill's own text is read with it.
        if not (kind == "instructions" and manifest_name(reader.root)) and reader.has_folder(folder):
            read_prompts(reader, kind, folder, suffixes)
    for file in ("hooks/hooks.json", "hooks.json"):
        read_hooks(reader, reader.document(file))
    servers.read_table(reader, reader.document(".mcp.json"))
    if reader.agent != "claude":
        servers.read_table(reader, reader.document("mcp.json"))
    programs.read_language_servers(reader, reader.document(".lsp.json"))
    programs.read_monitors(reader, reader.document("monitors/monitors.json"))
    if reader.agent == "claude":
        programs.read_bin(reader)
        read_settings(reader, reader.table("settings.json"))
    if reader.agent == "codex":
        _read_apps(reader, reader.table(".app.json"))


def has_usual_places(folder: Path, *, by_prompts: bool) -> bool:
    """Say whether a folder with no manifest is a plugin by its layout. Much else is called `commands` or `agents`."""
    if any(os.path.lexists(folder / file) for file in ("hooks/hooks.json", ".lsp.json", "monitors/monitors.json")):
        return True
    places = ((folder / name, suffixes) for key, (_, name, suffixes) in _PROMPTS.items() if key != "workflows")
    files = ((place, file) for place, suffixes in places for file in place.rglob("*.*") if file.suffix in suffixes)
    return by_prompts and any(_is_prompt(place, file) for place, file in files)


def _is_prompt(place: Path, file: Path) -> bool:
    """Many projects keep their own code in `agents`, with a README. A subagent has frontmatter or instructions."""
    head = head_of(file) if place.name == "agents" else b"---"
    return b"---" in head[:64] or b"developer_instructions" in head
