"""Moved."""

from bellglass.subjects.mcp.secrets.source import Source as OwnWords

__all__ = ["OwnWords"]
