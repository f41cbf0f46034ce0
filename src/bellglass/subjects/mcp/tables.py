"""Where each client's config keeps its servers, and on which line each one starts."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

TABLES = ("mcpServers", "servers", "mcp_servers", "mcp.servers", "context_servers")
# VS Code nests its table in settings, in a workspace's file and in a dev container's.
_SCOPES = ((), ("mcp",), ("settings", "mcp"), ("customizations", "vscode", "mcp"))
_COMMENT = re.compile(r"[_/#$]|comment", re.IGNORECASE)
_COMMENT_LINE = r"^[ \t]*(?://|#).*"

Keys = tuple[str, ...]


def entries(data: object) -> Iterator[tuple[Keys, object]]:
    """Yield each server's entry, sound or not, with the keys that lead to it. The last is its name."""
    projects = [("projects", folder) for folder in _table(data, ("projects",))]  # As in ~/.claude.json.
    tables = [(*scope, key) for scope in (*_SCOPES, *projects) for key in TABLES if key in _table(data, scope)]
    top = {name: entry for name, entry in _table(data, ()).items() if not _is_comment(name, entry)}
    is_flat = any(map(_is_server, top.values())) and all(isinstance(entry, dict) for entry in top.values())
    for table in tables or [()] * is_flat:  # A plugin's .mcp.json may be the table itself.
        yield from (((*table, name), one) for name, one in _table(data, table).items() if not _is_comment(name, one))
    # opencode's servers are right under `mcp`, where other clients have their settings.
    for name, entry in _table(data, ("mcp",)).items():
        if _is_server(entry) or _table(entry, ()).get("type") in ("local", "remote"):
            yield ("mcp", name), entry


def inputs(data: object) -> Iterator[tuple[str, str]]:
    """Yield what VS Code would fill in for each `${input:ID}` that is no password."""
    for scope in _SCOPES:
        listed = _table(data, scope).get("inputs")
        for one in listed if isinstance(listed, list) else ():
            if isinstance(one, dict) and isinstance(one.get("default"), str | int | float) and not one.get("password"):
                yield f"input:{one.get('id')}", str(one["default"])


def line_of(text: str, keys: Sequence[str]) -> int:
    """Return the line of the last key in JSON or TOML, each key being sought after the one before. 0 if not found."""
    start = 0
    for key in keys:
        spelt = "|".join(map(re.escape, {key, json.dumps(key)[1:-1], json.dumps(key, ensure_ascii=False)[1:-1]}))
        # In JSON a colon follows. In TOML it is part of a header or of a dotted key, or is assigned to.
        follows = r"""(?:["']\s*:|:\s*\{)""" if text.lstrip()[:1] in "{/" else r"""["']?\s*[=.\]]"""
        pattern = re.compile(rf"(?m){_COMMENT_LINE}|(?<![\w/-])({spelt}){follows}")
        found = next((match for match in pattern.finditer(text, start) if match[1] is not None), None)
        if not found:
            break
        start = found.end(1)
    return text.count("\n", 0, start) + 1 if start else 0


def _table(data: object, keys: Keys) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and any(entry.get(key) for key in ("command", "url", "serverUrl", "httpUrl"))


def _is_comment(name: str, entry: object) -> bool:
    return bool(_COMMENT.match(name)) and not _is_server(entry)
