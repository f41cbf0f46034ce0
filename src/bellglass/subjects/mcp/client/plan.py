"""In which order, and in which start of a server, each of its tools, resources and prompts is tried."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from bellglass.record.sections.mcp import Kind

Stage = Literal["first", "no calls", "read-only tools", "no calls, for longer", "all tools"]

_CREATES = re.compile(r"create|add|open|start", re.IGNORECASE)
_DESTROYS = re.compile(r"delete|move|rename|drop|clear|reset|close|shutdown|exit|quit", re.IGNORECASE)


@dataclass(frozen=True)
class Feature:
    """A tool, a resource or a prompt."""

    kind: Kind
    name: str
    schema: Any
    read_only: bool = False
    told: str = ""
    """The descriptions of a prompt or a resource template."""

    @property
    def span(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def key(self) -> str:
        """Return the name under which the user gives arguments for it."""
        return self.name if self.kind == "tool" else self.span


class Plan:
    """A write can come at any time after the call that caused it, so no clock can say whose it is.

    So a server with read-only tools is started three times. It is first left alone for a moment, which shows what it
    changes on starting and ending. Then only its read-only tools are called, so that any other change is theirs.
    Then everything is. If the second start shows something new, the first is repeated at full length, to compare.
    """

    def __init__(self, given: Iterable[str]) -> None:
        self._given = {name: number for number, name in enumerate(given)}
        self._listed: set[str] = set()
        self.features: dict[str, Feature] = {}
        """By span, each as it was first listed."""
        self.reworded: dict[str, str] = {}
        """By span, the new text of each that was described differently later."""
        self.tried: set[str] = set()
        self.stage: Stage = "first"

    @property
    def remaining(self) -> list[Feature]:
        """Return what is left to try: the user's in their order, then what makes the things that the others need."""

        def order(feature: Feature) -> tuple[int, bool, bool, bool, bool]:
            makes = feature.kind == "tool" and not feature.read_only and bool(_CREATES.search(feature.name))
            destroys = feature.kind == "tool" and bool(_DESTROYS.search(feature.name))
            number = self._given.get(feature.key, len(self._given))
            return number, feature.span not in self._listed, destroys, feature.read_only, not makes

        due = [one for one in self.features.values() if one.span not in self.tried]
        if self.stage != "all tools":
            due = [one for one in due if one.read_only and self.stage == "read-only tools"]
        return sorted(due, key=order)

    def see_listing(self, features: list[Feature]) -> None:
        self._listed = {feature.span for feature in features}
        for feature in features:
            if self.features.setdefault(feature.span, feature).told != feature.told:
                self.reworded[feature.span] = feature.told[:200]
        if self.stage == "first":
            self.stage = "no calls" if any(feature.read_only for feature in features) else "all tools"

    def advance(self, fatal: Iterable[str], unexplained: bool) -> bool:
        """Go on to the next start, if one is needed. What crashed or hung the server is not tried again."""
        if self.stage == "no calls":
            self.stage = "read-only tools"
        elif self.stage == "read-only tools" and unexplained:
            self.stage = "no calls, for longer"
        elif self.stage not in ("first", "all tools") and not all(one.read_only for one in self.features.values()):
            self.stage = "all tools"
        else:
            return False
        self.tried = set(fatal)
        return True
