"""MCP servers and the settings that a user is asked for, with variables resolved as the agent resolves them."""

import os
import re
from dataclasses import replace
from functools import reduce
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.spec.spec import WORKSPACE
from bellglass.subjects.mcp import tables
from bellglass.subjects.mcp.config import parse_servers
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.layout import head_of
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import ServerPart
from bellglass.subjects.skill.reading.skill import parse_frontmatter
from bellglass.textfile import decode_text

_PLACES = {
    **dict.fromkeys(("CLAUDE_PROJECT_DIR", "workspacePath", "DESKTOP", "DOCUMENTS", "DOWNLOADS"), WORKSPACE),
    **dict.fromkeys(("CLAUDE_PLUGIN_DATA", "PLUGIN_DATA"), "/tmp"),
}
_IN_FRONTMATTER = re.compile(r"""\b(mcpServers|mcp_servers|mcp-servers)["']?\s*:""")
_SAMPLES = {"directory": WORKSPACE, "file": f"{WORKSPACE}/sample.txt", "number": "1", "boolean": "false"}


def read_config(reader: Reader, config: Node) -> None:
    """Read the servers of a whole file, in whichever table its client has them."""
    found = [keys for keys, _ in tables.entries(config.value)]
    if any(len(keys) > 1 for keys in found):  # Else a setting such as `statusLine` was taken for a server.
        _read(reader, config.value, config, [reduce(Node.__getitem__, keys, config) for keys in found])


def read_table(reader: Reader, table: Node) -> None:
    """Read what a manifest's `mcpServers` holds or names: the servers themselves, or a whole config."""
    if table and not table.is_table:
        reader.unknown(table, "MCP servers that are not a table")
    is_config = any(one.key in (*tables.TABLES, "inputs", "mcp") for one in table.entries())
    if is_config:
        read_config(reader, table)
    # Claude Code takes any key of a file with no `mcpServers` for a server, whatever other clients make of it.
    if flat := tuple(one for one in table.entries() if not is_config or one["command"] or one["url"]):
        named = replace(table, key="mcpServers", value={one.key: one.value for one in flat}, children=flat)
        read_config(reader, replace(table, value={named.key: named.value}, children=(named,)))


def read_frontmatter(reader: Reader, file: str) -> None:
    """A subagent or a skill may bring servers of its own. A bare name stands for one that is declared elsewhere."""
    if not _IN_FRONTMATTER.search(head := decode_text(head_of(reader.root / file))):
        return
    fields, length, problems = parse_frontmatter(head)
    for found in _IN_FRONTMATTER.finditer("\n".join(head.split("\n")[:length])):
        place = Node(None, file, head.count("\n", 0, found.start(1)) + 1, found[1])
        listed = fields.get(found[1], ())
        if problems and found[1] in fields:
            reader.unknown(place, "MCP servers in frontmatter that is not valid YAML")
        for table in listed if isinstance(listed, list) else [listed]:
            for name, entry in table.items() if isinstance(table, dict) else ():
                read_server(reader, name, entry, place)


def read_server(reader: Reader, name: str, entry: object, place: Node) -> None:
    _read(reader, {"mcpServers": {name: entry}}, place, [place])


def _read(reader: Reader, data: object, config: Node, places: list[Node]) -> None:
    root = os.path.abspath(reader.root)
    given = dict.fromkeys(reader.root_variables, root) | (_PLACES if reader.name else {})
    variables = dict(given)
    for key, value in reader.settings.items():
        if value:  # An option's default may hold a variable too, but no other option: each could double the last.
            variables[key] = re.sub(r"\$\{(\w+)\}", lambda match: given.get(match[1], match[0]), value)
    try:
        servers = parse_servers(data, Path(root), config.file, variables=variables)
    except BellglassError as error:
        reader.unknown(config, error.cause)
        return
    for server, place in zip(servers, places, strict=False):
        placed = replace(server, line=place.line, project="" if reader.name else root)
        reader.parts.append(ServerPart(placed, config.file, place.line))


def read_options(reader: Reader, table: Node) -> None:
    """Read Claude Code's `userConfig` or a bundle's `user_config`. A secret has no value."""
    for option in table.entries():
        default = next((one.value for one in option["default"].each()), option["default"].value)
        kind = option["type"].text
        if default in (None, "", []) or kind in ("directory", "file"):  # No folder of the user's own is opened.
            choices = (*option["options"].each(), *option["min"].each())
            default = choices[0].value if choices else _SAMPLES.get(kind, "")
        value = str(default).lower() if isinstance(default, bool) else str(default)
        if "\0" in value:
            reader.unknown(option, f"the option `{option.key[:80]}` holds a NUL character")
            continue
        reader.settings[f"user_config.{option.key}"] = value
        if reader.agent != "mcpb" and re.fullmatch(r"\w+", option.key):
            reader.settings[f"CLAUDE_PLUGIN_OPTION_{option.key.upper()}"] = value
