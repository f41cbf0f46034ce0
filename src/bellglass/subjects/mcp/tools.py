"""What a tool's hash covers, for `vet` and `guard` alike. The SDK takes longer to import than `guard` to start."""

from typing import Any

_PINNED = ("name", "title", "description", "inputSchema", "outputSchema")
_UNPINNED = ("execution", "icons", "_meta")
_ANNOTATIONS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def known_parts(tool: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that MCP does not define. The hash does too, and a client might show them to its model."""
    known = {key: value for key, value in tool.items() if key in _PINNED + _UNPINNED}
    if isinstance(annotations := tool.get("annotations"), dict):
        known["annotations"] = {key: value for key, value in annotations.items() if key in _ANNOTATIONS}
    return known


def pinned_parts(tool: dict[str, Any]) -> dict[str, Any]:
    """Return all that a model is told about a listed tool."""
    known = with_typed_schemas(known_parts(tool))
    if "annotations" in known:
        known["annotations"] = {key: value for key, value in known["annotations"].items() if value is not None}
    return {key: value for key, value in known.items() if key not in _UNPINNED and value is not None}


def with_typed_schemas(tool: dict[str, Any]) -> dict[str, Any]:
    """Add the `type` that a schema leaves out. For want of it the SDK refuses the whole listing, and clients do not."""
    schemas = {"inputSchema": tool.get("inputSchema") or {}, "outputSchema": tool.get("outputSchema")}
    return tool | {key: {"type": "object"} | schema for key, schema in schemas.items() if isinstance(schema, dict)}
