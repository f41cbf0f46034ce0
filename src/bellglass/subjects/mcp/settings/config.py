"""Moved."""

from bellglass.subjects.mcp.config import Server, is_mcp_config, load_servers

__all__ = ["Server", "is_mcp_config", "load_servers"]
