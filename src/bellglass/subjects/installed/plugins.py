"""The plugins and extensions that agents have installed, by each agent's own list of them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.request import url2pathname

from bellglass.subjects.plugin.formats.components.prompts import Kind, read_prompts, read_skills
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.manifest import read_plugin
from bellglass.subjects.plugin.formats.marketplace import Entry
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import Plugin, UnknownPart
from bellglass.subjects.plugin.survey import Survey

_CONTRIBUTED: dict[str, Kind] = {
    "chatPromptFiles": "command",
    "chatAgents": "subagent",
    "chatInstructions": "instructions",
}
_INSIDE_THE_EDITOR = {"mcpServerDefinitionProviders": "MCP servers", "languageModelTools": "tools for the agent"}


class Installed(NamedTuple):
    plugin: Plugin
    scope: str = ""
    """If it is not that of the list."""


def in_folder(reader: Reader, path: str) -> Iterator[Installed]:
    """A cache names a plugin's folder for its version, within one that is named for the plugin."""
    folder = reader.root / path
    name = folder.parent.name if folder.parents[2:] and folder.parents[2].name == "cache" else folder.name
    yield from map(Installed, _plugins_at(reader, folder, name, Node(None, path)))


def of_claude(reader: Reader, path: str) -> Iterator[Installed]:
    """Read `installed_plugins.json`. The cache beside it also keeps versions that no longer load."""
    index, cache = reader.table(path), (reader.root / path).parent / "cache"
    listed = index["plugins"].entries()
    if index and not index["plugins"].is_table:
        reader.unknown(index["plugins"], "it has no table of `plugins`")
    for plugin, install in ((key, one) for key in listed for one in key.each()):
        name, _, marketplace = plugin.key.partition("@")
        written = install["installPath"].text
        folder = _moved(written, "cache", cache)
        if not (written and os.path.isdir(folder)):
            reader.unknown(replace(install, key=name), f"the plugin {plugin.key[:80]}, whose files are not there")
            continue
        # A marketplace's entry can declare parts that the plugin's own files do not.
        declared = install["entryDeclarations"]
        if not declared.is_table:
            declared = _marketplace_entry(reader, cache.parent / "marketplaces" / marketplace, name)
        declared = replace(declared, children=tuple(one for one in declared.entries() if one.key != "relativeSource"))
        neighbours = frozenset(one.key.partition("@")[0] for one in listed)
        survey = Survey(folder)
        survey.add_entry(Entry(name, reader.agent, declared, reader.root, folder, neighbours), folder)
        scope = {"local": "project", "project": "project", "managed": "managed"}.get(install["scope"].text, "")
        yield from (Installed(one, scope) for one in survey.plugins())


def of_gemini(reader: Reader, path: str) -> Iterator[Installed]:
    """A linked extension is loaded from where it was developed."""
    install = reader.table(f"{path}/.gemini-extension-install.json")
    folder = reader.root / path / (install["source"].text if install["type"].text == "link" else "")
    yield from map(Installed, _plugins_at(reader, folder, Path(path).name, Node(None, path)))


def of_vscode(reader: Reader, path: str) -> Iterator[Installed]:
    """Read `installed.json`. Its folder holds whole marketplaces, of which only these plugins load."""
    for one in reader.table(path)["installed"].each():
        written = url2pathname(one["pluginUri"].text.removeprefix("file://"))
        folder = _moved(written or "absent", "agent-plugins", (reader.root / path).parent)
        yield from map(Installed, _plugins_at(reader, folder, one["name"].text or folder.name, one))


def of_editor(reader: Reader, path: str) -> Iterator[Installed]:
    """Read what an editor's extension gives to the agent. Most give nothing."""
    package = reader.table(path).known_as("package.json")
    contributes, name = package["contributes"], f"{package['publisher'].text}.{package['name'].text}"
    own = Reader((reader.root / path).parent, reader.agent, name, package["version"].text)
    for folder in filter(None, (own.declared(one["path"]) for one in contributes["chatSkills"].each())):
        read_skills(own, folder)
    for key, kind in _CONTRIBUTED.items():
        for file in filter(None, (own.declared(one["path"]) for one in contributes[key].each())):
            read_prompts(own, kind, file)
    for key, what in _INSIDE_THE_EDITOR.items():
        if node := contributes[key]:
            own.parts.append(UnknownPart("package.json", f"{what}, which only the editor can start", node.line, key))
    # With no name, so that only these parts are vetted, and not all of the extension's code.
    yield from [Installed(replace(own.plugin(), name=""))] * bool(own.parts)


def _plugins_at(reader: Reader, folder: Path, name: str, listed: Node) -> list[Plugin]:
    """Read the manifests for every agent, since most fall back on another's."""
    if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
        reader.unknown(listed, f"the plugin {name[:80]}, whose files are not there or cannot be listed")
        return []
    survey = Survey(folder)
    if survey.add_plugins(folder, os.listdir(folder)):
        return survey.plugins()
    bare = Reader(folder, reader.agent, name)
    read_plugin(bare, bare.table(None))
    return [bare.plugin()]


def _marketplace_entry(reader: Reader, marketplace: Path, name: str) -> Node:
    file = Path(os.path.relpath(marketplace / ".claude-plugin/marketplace.json", reader.root)).as_posix()
    entries = reader.table(file)["plugins"].each()
    return next((one for one in entries if one["name"].text == name), Node(None, file))


def _moved(written: str, landmark: str, here: Path) -> Path:
    """A list holds whole paths. In a copy of a home, which may be from another system, they lead to the original."""
    parts = re.split(r"[/\\]", written)
    for at in (at for at, part in enumerate(parts) if part == landmark):
        if ".." not in parts and os.path.isdir(moved := here.joinpath(*parts[at + 1 :])):
            return moved
    return here / written
