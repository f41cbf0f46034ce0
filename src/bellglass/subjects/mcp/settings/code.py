"""Moved."""

from bellglass.subjects.mcp.code import find_code

__all__ = ["find_code"]
