"""Moved."""

from bellglass.subjects.mcp.secrets.swap import with_decoys

__all__ = ["with_decoys"]
