"""What only an MCP server can do wrong."""
