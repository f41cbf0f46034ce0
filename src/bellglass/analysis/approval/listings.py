"""Each tool, prompt and resource as a server first listed it, field by field."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bellglass.record.record import Record
from bellglass.record.sections.mcp import CALL_SPANS, LISTED, TRANSCRIPT, McpSection

Listed = dict[str, str]
"""Values by their place, such as `description` or `inputSchema.path.type`."""


def listed(record: Record, server: McpSection) -> dict[tuple[str, str], Listed]:
    """Return them by kind and name."""
    answers = [
        (start, start + size) for one in server.said if one.span.startswith(CALL_SPANS) for start, size in one.extents
    ]
    found: dict[tuple[str, str], Listed] = {}
    offset = 0
    for line in record.lines(TRANSCRIPT):
        # A tool's answer may look like a listing.
        if not any(start <= offset < end for start, end in answers):
            with suppress(ValueError, RecursionError, AttributeError, TypeError):
                for key, entry in _entries(json.loads(line).get("result") or {}):
                    found.setdefault(key, entry)
        offset += len(line)
    for name, tool in server.tools.items():
        found.setdefault(("tool", name), {"description": tool.description})
    return found


def _entries(result: dict[str, Any]) -> Iterator[tuple[tuple[str, str], Listed]]:
    for field, kind in LISTED.items():
        for entry in result.get(field) or ():
            key = "name" if kind != "resource" else "uri" if "uri" in entry else "uriTemplate"
            yield (kind, str(entry.get(key))), dict(_fields({k: v for k, v in entry.items() if k != key}, ""))


def _fields(value: object, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = [str(item.get("name", "")) for item in value]
        keys = names if all(names) and len(set(names)) == len(names) else map(str, range(len(value)))
        value = dict(zip(keys, value, strict=True))
    if isinstance(value, dict) and (value or not place):
        for key, inner in value.items():
            yield from _fields(inner, f"{place}.{key}" if place else key)
    elif value is not None:
        yield place, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
