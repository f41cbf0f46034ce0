"""What an agent starts by itself, and the event that it gives each.

A hook gets the event that Claude Code, Codex, Gemini or Cursor sends, once for each of the first names in its `matcher`
or `if`. With no matcher, a tool's hook sees a shell command, a write and a read. An unknown event gets a prompt and a
tool call. The keys follow Claude Code's SDK types, Codex's schemas and Gemini's reference.

Exit code 2 is an answer and no failure. What a hook prints is read, and a command that it puts in place of the event's,
as with `updatedInput`, is run. What it leaves running is watched to its end, within a bound. An `http` hook is posted
its event, the prompt of a `prompt` or `agent` hook is read, and an `mcp_tool` hook is left to the vet of its server.
"""
