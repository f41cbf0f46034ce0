"""The `manifest.json` of an MCP bundle: `.mcpb`, or `.dxt` as it was called."""

from typing import Any

from bellglass.subjects.plugin.formats.components.prompts import read_inline
from bellglass.subjects.plugin.formats.components.servers import read_options, read_server
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.manifest import INERT
from bellglass.subjects.plugin.formats.reader import Reader

_KNOWN = INERT | {
    *("manifest_version", "dxt_version", "display_name", "long_description", "documentation", "support", "icons"),
    *("screenshots", "localization", "tools", "tools_generated", "prompts_generated", "privacy_policies"),
    *("compatibility", "_meta", "server", "prompts", "user_config", "scripts"),
}
_STARTERS = {"uv": ["uv", "run", "--directory", "${__dirname}"], "node": ["node"], "python": ["python3"], "binary": []}


def read_bundle(reader: Reader, manifest: Node) -> None:
    reader.version = manifest["version"].text
    read_options(reader, manifest["user_config"])
    for one in manifest.entries():
        if one and one.key not in _KNOWN:
            reader.unknown(one)
    for prompt in manifest["prompts"].each():
        read_inline(reader, "command", prompt["name"].text or "prompt", prompt["text"])
    if not manifest:
        return
    server, name = manifest["server"], manifest["name"].text or reader.name
    config = server["mcp_config"]
    entry_point = reader.declared(server["entry_point"]) if server["entry_point"] or not config else None
    if entry_point and not reader.inside(entry_point):
        return
    usual: dict[str, Any] = {"args": []}
    if config.is_table:
        usual |= config.value
    elif entry_point and (starter := _STARTERS.get(server["type"].text)) is not None:
        usual["command"] = [*starter, f"${{__dirname}}/{entry_point}"]
    overrides = config["platform_overrides"]
    linux = usual | (overrides["linux"].value if overrides["linux"].is_table else {})
    read_server(reader, name, linux, server)
    for other in overrides.entries():
        if other.key == "linux" or not other.is_table:
            continue
        if other["command"] and other["command"].value != linux.get("command"):
            reader.unknown(other, f"the server's own program for {other.key[:80]}, which cannot be run here")
        elif usual | other.value != linux:
            read_server(reader, f"{name}-{other.key}", usual | other.value, other)
