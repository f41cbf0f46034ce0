"""Finding, reading and exercising an MCP server. `vet.vet_servers` is the way in."""
