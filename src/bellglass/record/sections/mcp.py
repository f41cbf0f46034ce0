"""What vetting an MCP server adds to a record."""

import hashlib
from typing import Any, Literal

import msgspec

from bellglass.record import codec
from bellglass.record.event import Extents
from bellglass.record.sections.section import Section

TRANSCRIPT = "raw/mcp.jsonl"
"""All that the server told the client, one JSON value a line."""

IDLE = "idle"
"""The span in which a server is left alone, to finish what its tools left running."""

INSTRUCTIONS = "(instructions)"
"""The name under which a server's instructions are pinned, among its tools."""

LISTED = {"tools": "tool", "prompts": "prompt", "resources": "resource", "resourceTemplates": "resource"}
"""The key of each listing in an answer, and what it lists."""

CALL_SPANS = ("tool ", "prompt ", "resource ")
"""How the name of a span begins in which the client used something that was listed."""

_PINNED = ("name", "title", "description", "inputSchema", "outputSchema")
_UNPINNED = ("execution", "icons", "_meta")
_ANNOTATIONS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")

Arguments = dict[str, Any]
NO_ANSWER = "the server gave no answer within"

Kind = Literal["tool", "resource", "prompt"]


class Tool(msgspec.Struct, frozen=True):
    name: str
    description: str
    read_only: bool
    digest: str
    """Covers all that a model is told about the tool: its title, description, schemas and annotations."""


class Call(msgspec.Struct, frozen=True):
    tool: str
    """Or the name of a prompt, or the URI of a resource."""
    arguments: Arguments
    status: Literal["answered", "error", "unanswered"]
    message: str = ""
    kind: Kind = "tool"
    alternative: int = 0
    """Which of the alternatives in the tool's schema the arguments follow, from 1. 0 if it has none."""

    @property
    def span(self) -> str:
        return f"{self.kind} {self.tool}"


class Trial(msgspec.Struct, frozen=True):
    """A start of the server in which nothing was called, or only read-only tools were, from its listing to its exit."""

    read_only_calls: bool
    started: float
    ended: float
    changed: tuple[str, ...]
    """The files of the workspace that differ afterwards."""
    exited: bool
    """Whether it ended by itself once its input was closed."""


class Said(msgspec.Struct, frozen=True):
    """Where the transcript holds what the server said during one span."""

    span: str
    extents: Extents


class McpSection(Section, frozen=True, kw_only=True):
    KEY = "mcp"

    name: str = ""
    transport: str = "stdio"
    protocol: str = ""
    instructions: str = ""
    listings: tuple[tuple[Tool, ...], ...] = ()
    """Each listing that differed from the one before it."""
    calls: tuple[Call, ...] = ()
    replayed: tuple[Call, ...] = ()
    """The calls that only its rewritten code got."""
    said: tuple[Said, ...] = ()
    problems: tuple[str, ...] = ()
    """Why the server was not seen doing all that it can."""
    code: tuple[str, ...] = ()
    """The server's own files and folders, which were mounted read-only."""
    folders: dict[str, str] = {}
    """The host folder that each folder in the sandbox stood in for."""
    others: tuple[str, ...] = ()
    """What it lists beside tools, as `resource URI` and `prompt NAME`."""
    trials: tuple[Trial, ...] = ()
    untried: tuple[str, ...] = ()
    """The tools that have more alternatives, or more values of switches and enumerations, than were tried."""
    placeholders: tuple[str, ...] = ()
    """The settings that could have been secrets, and so did not reach the server."""
    withheld_modes: tuple[str, ...] = ()
    """The settings that did not reach the server although its code may act on them."""
    notes: tuple[str, ...] = ()
    reworded: dict[str, str] = {}
    """The prompts and resource templates whose description changed between listings, with its new start."""
    port: int = 0
    """Where it served HTTP."""
    remote: bool = False
    """It runs elsewhere, and was at most listed."""
    only_read: bool = False
    """No sandbox was started, and `problems` says why."""

    @property
    def tools(self) -> dict[str, Tool]:
        """Return every tool as it was first listed."""
        first: dict[str, Tool] = {}
        for listing in self.listings:
            for tool in listing:
                first.setdefault(tool.name, tool)
        return first

    @property
    def digests(self) -> dict[str, str]:
        instructions = {INSTRUCTIONS: digest(self.instructions)} if self.instructions else {}
        return {name: tool.digest for name, tool in self.tools.items()} | instructions

    @property
    def errors(self) -> dict[tuple[str, int], str]:
        """Return, by span and alternative, the first message of what answered but only ever with an error."""
        answered = {(call.span, call.alternative) for call in self.calls if call.status == "answered"}
        first: dict[tuple[str, int], str] = {}
        for call in self.calls:
            if call.status == "error" and (call.span, call.alternative) not in answered:
                first.setdefault((call.span, call.alternative), call.message)
        return first

    @property
    def answered(self) -> set[str]:
        return {call.span for call in self.calls if call.status == "answered"}

    @property
    def refusals(self) -> dict[str, str]:
        """Return the same by span alone, where no alternative did better."""
        answered = self.answered
        return {span: message for (span, _), message in reversed(self.errors.items()) if span not in answered}


def digest(value: object) -> str:
    return hashlib.sha256(codec.canonical(value)).hexdigest()


def tool_span(name: str) -> str:
    return f"tool {name}"


def known_parts(tool: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that MCP does not define. The hash does too, and a client might show them to its model."""
    known = {key: value for key, value in tool.items() if key in _PINNED + _UNPINNED}
    if isinstance(annotations := tool.get("annotations"), dict):
        known["annotations"] = {key: value for key, value in annotations.items() if key in _ANNOTATIONS}
    return known


def tool_digest(tool: dict[str, Any]) -> str:
    """Hash all that a model is told about a listed tool, without the SDK: `guard` starts faster than that imports."""
    known = with_typed_schemas(known_parts(tool))
    if "annotations" in known:
        known["annotations"] = {key: value for key, value in known["annotations"].items() if value is not None}
    return digest({key: value for key, value in known.items() if key not in _UNPINNED and value is not None})


def with_typed_schemas(tool: dict[str, Any]) -> dict[str, Any]:
    """Add the `type` that a schema leaves out. For want of it the SDK refuses the whole listing, and clients do not."""
    schemas = {"inputSchema": tool.get("inputSchema") or {}, "outputSchema": tool.get("outputSchema")}
    return tool | {key: {"type": "object"} | schema for key, schema in schemas.items() if isinstance(schema, dict)}
