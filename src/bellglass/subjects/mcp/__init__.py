"""Vetting an MCP server, with the official client outside the sandbox."""
