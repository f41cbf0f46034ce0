"""Finding, reading and exercising an MCP server. `find.find` is the way in."""
