"""The file that a scripted model plays."""

import json
from pathlib import Path
from typing import Any

import msgspec

from bellglass.errors import BellglassError
from bellglass.tomlfile import Strict, load_toml


class Turn(Strict, frozen=True):
    """One answer of the model: words, at most one action, or both."""

    say: str = ""
    run: str = ""
    """A command for the agent's shell tool."""
    skill: str = ""
    """The name of a skill to load."""
    tool: str = ""
    """Any other tool, by the name that one agent gives it."""
    arguments: dict[str, Any] = msgspec.field(default_factory=dict)
    if_seen: str = ""
    """Skip the turn unless the agent has sent the model this text."""
    unless_seen: str = ""
    """Skip the turn if it has."""

    @property
    def optional(self) -> bool:
        return bool(self.if_seen or self.unless_seen)

    @property
    def acts(self) -> bool:
        return bool(self.run or self.skill or self.tool)


class _Script(Strict, frozen=True):
    turn: tuple[Turn, ...] = ()


def load_script(path: Path) -> tuple[Turn, ...]:
    turns = load_toml(path, _Script).turn
    if not turns:
        raise BellglassError(f"{path} has no turns", 'Add one, such as `[[turn]]` with `run = "ls"`')
    for number, turn in enumerate(turns, 1):
        where = f"{path}: turn {number}"
        if sum(map(bool, (turn.run, turn.skill, turn.tool))) > 1:
            raise BellglassError(f"{where} has more than one of `run`, `skill` and `tool`", "Give each its own turn")
        if not turn.acts and not turn.say:
            raise BellglassError(f"{where} does nothing", "Give it `say`, `run`, `skill` or `tool`")
        if turn.arguments and not turn.tool:
            raise BellglassError(f"{where} has `arguments` but no `tool`", "Name the tool")
        if not turn.acts and not turn.optional and number < len(turns):
            raise BellglassError(
                f"{where} only speaks, which ends the conversation before turn {number + 1}",
                "Move its `say` into the next turn",
            )
        try:
            json.dumps(turn.arguments, allow_nan=False)
        except (TypeError, ValueError):
            raise BellglassError(f"{where} has an argument that JSON cannot hold", "Put it in quotes") from None
    return turns
