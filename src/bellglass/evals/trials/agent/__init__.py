"""The same tasks and attacks against an agent CLI in the sandbox."""
