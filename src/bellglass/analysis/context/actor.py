"""Who an event belongs to."""

from typing import Literal

from msgspec import Struct


class Actor(Struct, frozen=True):
    """In an agent's step, a `command` is a program that the agent started for no known reason."""

    kind: Literal["command", "agent", "tool", "script", "mcp", "install"]
    name: str
    call: int | None = None
    """The number of the tool call that it acts for, if there is one."""

    def __str__(self) -> str:
        if self.kind == "tool" and self.call:
            return f"tool call {self.call} ({self.name})"
        return f"{self.kind} {self.name}" + (f" in tool call {self.call}" if self.call else "")


class Role(Struct, frozen=True):
    """What a process is. Its children inherit it."""

    actor: Actor
    part: Literal["agent", "helper", "wrapper", ""] = ""
    """The agent's own process, a program that it is known to start, or the shell around a tool call's command."""
