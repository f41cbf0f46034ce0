"""A marketplace's entries, as Claude Code, Codex, Cursor and Copilot list them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.manifest import INERT
from bellglass.subjects.plugin.formats.reader import Reader

MAX_ENTRIES = 2000
_KNOWN = INERT | {"plugins", "renames", "allowCrossMarketplaceDependenciesOn", "forceRemoveDeletedPlugins"}
# Anything else that git takes, such as a path or `ext::`, would reach into this machine.
_ADDRESS = re.compile(r"(?:https://|ssh://|git@)\w[^\s#?]*")
_SHORTHAND = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class Remote:
    address: str
    """A repository's URL, or a package as the user would name it."""
    ref: str = ""
    folder: str = ""


@dataclass(frozen=True)
class Entry:
    name: str
    agent: str
    node: Node
    """Its `file` counts from `marketplace`."""
    marketplace: Path
    place: Path | Remote | str
    """Where its plugin is, or else why that cannot be used."""
    neighbours: frozenset[str]


def read_marketplace(reader: Reader, file: str) -> Iterator[Entry]:
    """Yield the entries. What is wrong with the marketplace itself goes to `reader`."""
    listing = reader.table(file)
    for one in listing.entries():
        if one and one.key not in _KNOWN and not one.key.startswith(("_", "//")):
            reader.unknown(one)
    plugins = listing["plugins"]
    if listing and not isinstance(plugins.value, list):
        reader.unknown(plugins, "it has no list of `plugins`")
    elif len(plugins.children) > MAX_ENTRIES:
        reader.unknown(plugins, f"it lists over {MAX_ENTRIES:,} plugins: vet them one by one")
    else:
        names = frozenset(node["name"].text for node in plugins.children)
        for number, node in enumerate(plugins.children, 1):
            name = node["name"].text or node["id"].text or f"entry-{number}"
            place = _place(reader.root, node["source"], listing["metadata"]["pluginRoot"].text)
            yield Entry(name, reader.agent, node, reader.root, place, names)


def _place(root: Path, source: Node, plugin_root: str) -> Path | Remote | str:
    kind, url = source["source"].text, source.text or source["url"].text or source["repo"].text
    folder = source["path"].text
    if kind == "local" or (source.text and not _ADDRESS.fullmatch(url)) or url.startswith("."):
        return _folder(root, f"{url}/{folder}" if url and folder else url or folder, plugin_root)
    if kind in ("npm", "pip") and source["package"].text:
        if source["registry"]:
            return "its package is in a registry of its own: fetch it yourself, and vet that"
        registry, at = ("npm", "@") if kind == "npm" else ("pypi", "==")
        version = source["version"].text
        return Remote(f"{registry}:{source['package'].text}{version and at + version}")
    if source.text or kind in ("github", "url", "git", "git-subdir"):
        if _SHORTHAND.fullmatch(url):
            url = f"https://github.com/{url}"
        if not _ADDRESS.fullmatch(url):
            return "its source is not an https or ssh address of a repository"
        return Remote(url, source["sha"].text or source["ref"].text, folder)
    if kind:
        return f"its source is of the kind `{kind[:80]}`, which is not fetched: fetch it yourself, and vet that"
    return "its entry has no `source`"


def _folder(root: Path, written: str, plugin_root: str) -> Path | str:
    reader = Reader(root, "", "marketplace")
    for base in dict.fromkeys(("", plugin_root) if written.startswith("./") else (plugin_root, "")):
        if (path := reader.declared(Node(written, ""), base or ".")) and (real := reader.inside(path)):
            return root / real if (root / real).is_dir() else f"its source {written[:200]} is not a folder"
    leaves = any(" out of " in getattr(part, "what", "") for part in reader.parts)
    return f"its source {written[:200]} {'leads out of the marketplace' if leaves else 'is not there'}"
