"""What a server lists, read as leniently as its clients read it."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import anyio
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from bellglass.record import codec
from bellglass.record.sections.mcp import Arguments, Tool, digest
from bellglass.subjects.mcp.client.plan import Feature
from bellglass.subjects.mcp.tools import pinned_parts

MAX_ENTRIES = 1000
MAX_PAGES = 100
_SCHEMAS = ("title", "inputSchema", "outputSchema")


def as_recorded(tool: types.Tool) -> Tool:
    told = pinned_parts(tool.model_dump(mode="json", by_alias=True, exclude_none=True))
    return Tool(
        tool.name,
        tool.description or "",
        _is_read_only(tool),
        digest(told),
        codec.canonical(told["annotations"]).decode() if told.get("annotations") else "",
        digest([told.get(key) for key in _SCHEMAS]),
    )


async def all_pages(ask: Callable[..., Awaitable[Any]], field: str, patience: float) -> tuple[list[Any], bool]:
    """Return the entries of a listing, and whether that is all of them."""
    entries: list[Any] = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            with anyio.fail_after(patience):
                page = await ask(params=None if cursor is None else types.PaginatedRequestParams(cursor=cursor))
        except MCPError as error:
            if cursor != "" or isinstance(error, ConnectionClosedError):
                raise
            return entries, True
        found = getattr(page, field)
        # An empty cursor is a cursor. A server that means "no more" by it refuses it, or starts again.
        if cursor == "":
            found = [entry for entry in found if entry not in entries]
            if not found and page.next_cursor in ("", None):
                return entries, True
        entries += found
        cursor = page.next_cursor
        if cursor is None or len(entries) > MAX_ENTRIES:
            break
    return entries[:MAX_ENTRIES], cursor is None and len(entries) <= MAX_ENTRIES


def as_feature(entry: types.Tool | types.Resource | types.ResourceTemplate | types.Prompt) -> Feature:
    if isinstance(entry, types.Tool):
        return Feature("tool", entry.name, entry.input_schema, _is_read_only(entry))
    if isinstance(entry, types.Resource):
        return Feature("resource", entry.uri, {})
    if isinstance(entry, types.ResourceTemplate):
        names = _template(entry.uri_template).variable_names
        properties = {name: {"type": "string"} for name in names}
        return Feature("resource", entry.uri_template, {"properties": properties, "required": names})
    arguments = entry.arguments or []
    properties = {one.name: {"type": "string", "description": one.description or ""} for one in arguments}
    required = [one.name for one in arguments if one.required]
    return Feature("prompt", entry.name, {"properties": properties, "required": required})


def resource_uri(feature: Feature, arguments: Arguments) -> str:
    texts = {name: str(value) for name, value in arguments.items()}
    return _template(feature.name).expand(texts) if texts else feature.name


def _is_read_only(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def _template(text: str) -> UriTemplate:
    try:
        return UriTemplate.parse(text)
    except InvalidUriTemplate:
        return UriTemplate.parse(quote(text, safe=":/"))
