"""An MCP server in daily use, held to its profile."""
