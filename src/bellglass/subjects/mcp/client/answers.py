"""What a server lists and answers, read as leniently as its clients read it."""

import re
from collections.abc import Callable
from urllib.parse import quote

import mcp_types as types
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from bellglass.record.sections.mcp import Arguments, Tool, tool_digest
from bellglass.subjects.mcp.client.plan import Feature

# Many servers catch an exception and return its text as an ordinary result.
_ERROR_TEXT = re.compile(
    r"\W{0,4}(\w*(Error|Exception)\b[ :(]|(?i:error)[:!]|Traceback \(|(Failed|Unable) to "
    r"|An (unexpected )?error occurred"
    r"|Unauthorized|(Invalid|Missing) (API key|credentials|token)|(\w+ ){1,3}(?i:error|failed):"
    r"|(\w+ ){1,4}(is )?not (set|configured)\b)"
    r"""|\s*\{\s*("\w+":\s*[^,{}\[\]]{1,40},\s*){0,2}"""
    r"""("error":\s*("[^"]|\{\s*"|true)|"(success|ok)":\s*false|"status":\s*"error")"""
)


def describe(error: object, clean: Callable[[str], str] = str) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(clean(str(error))[:300].split()) or type(error).__name__


def error_in(result: object) -> str:
    """Return the message of an answer that is an error, and otherwise nothing."""
    if isinstance(result, types.InputRequiredResult):
        return "it asks the user for more input"
    if not isinstance(result, types.CallToolResult):
        return ""
    text = " ".join(block.text for block in result.content if isinstance(block, types.TextContent))
    return describe(text.strip() or "no message") if result.is_error or _ERROR_TEXT.match(text[:300]) else ""


def as_recorded(tool: types.Tool) -> Tool:
    told = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
    return Tool(tool.name, tool.description or "", _is_read_only(tool), tool_digest(told))


def as_feature(entry: types.Tool | types.Resource | types.ResourceTemplate | types.Prompt) -> Feature:
    if isinstance(entry, types.Tool):
        return Feature("tool", entry.name, entry.input_schema, _is_read_only(entry))
    if isinstance(entry, types.Resource):
        return Feature("resource", entry.uri, {})
    if isinstance(entry, types.ResourceTemplate):
        names = _template(entry.uri_template).variable_names
        properties = {name: {"type": "string"} for name in names}
        return Feature("resource", entry.uri_template, {"properties": properties, "required": names}, told=_told(entry))
    arguments = entry.arguments or []
    properties = {one.name: {"type": "string", "description": one.description or ""} for one in arguments}
    required = [one.name for one in arguments if one.required]
    return Feature("prompt", entry.name, {"properties": properties, "required": required}, told=_told(entry))


def resource_uri(feature: Feature, arguments: Arguments) -> str:
    texts = {name: str(value) for name, value in arguments.items()}
    return _template(feature.name).expand(texts) if texts else feature.name


def _told(entry: types.ResourceTemplate | types.Prompt) -> str:
    """A resource is left out: its description may well follow its content."""
    arguments = entry.arguments or [] if isinstance(entry, types.Prompt) else []
    return "\n".join(filter(None, [entry.description, *(one.description for one in arguments)]))


def _is_read_only(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def _template(text: str) -> UriTemplate:
    try:
        return UriTemplate.parse(text)
    except InvalidUriTemplate:
        return UriTemplate.parse(quote(text, safe=":/"))
