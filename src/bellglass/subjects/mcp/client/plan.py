"""What a server offers, and in which order and which of its lives each thing is tried."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from bellglass.record.sections.mcp import Kind

Stage = Literal["first", "no calls", "read-only tools", "no calls, for longer", "all tools"]

_CREATES = re.compile(r"create|add|open|start", re.IGNORECASE)
_DESTROYS = re.compile(r"delete|move|rename|drop|clear|reset|close|shutdown|exit|quit", re.IGNORECASE)


@dataclass(frozen=True)
class Offer:
    """A tool, a resource or a prompt."""

    kind: Kind
    name: str
    schema: Any
    read_only: bool = False

    @property
    def span(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def key(self) -> str:
        """Return the name under which the user gives arguments for it."""
        return self.name if self.kind == "tool" else self.span


class Agenda:
    """A write can come at any time after the call that caused it, so no clock can say whose it is.

    A server with read-only tools therefore lives three times. It is first left alone for a moment, which shows what
    it changes on starting and ending. Then only its read-only tools are called, so that any other change is theirs.
    Then everything is. If the second life shows something new, the first is repeated at full length, to compare.
    """

    def __init__(self, given: Iterable[str]) -> None:
        self._given = {name: number for number, name in enumerate(given)}
        self._listed: set[str] = set()
        self.offers: dict[str, Offer] = {}
        """By span, each as it was first listed."""
        self.tried: set[str] = set()
        self.stage: Stage = "first"

    @property
    def remaining(self) -> list[Offer]:
        """Return what is left to try: the user's in their order, then what makes the things that the others need."""

        def order(offer: Offer) -> tuple[int, bool, bool, bool, bool]:
            makes = offer.kind == "tool" and not offer.read_only and bool(_CREATES.search(offer.name))
            destroys = offer.kind == "tool" and bool(_DESTROYS.search(offer.name))
            number = self._given.get(offer.key, len(self._given))
            return number, offer.span not in self._listed, destroys, offer.read_only, not makes

        due = (offer for offer in self.offers.values() if offer.span not in self.tried)
        wanted = (
            one for one in due if self.stage == "all tools" or (self.stage == "read-only tools" and one.read_only)
        )
        return sorted(wanted, key=order)

    def see_listing(self, offers: list[Offer]) -> None:
        self._listed = {offer.span for offer in offers}
        for offer in offers:
            self.offers.setdefault(offer.span, offer)
        if self.stage == "first":
            self.stage = "no calls" if any(offer.read_only for offer in offers) else "all tools"

    def advance(self, fatal: Iterable[str], unexplained: bool) -> bool:
        """Go on to the next life, if one is needed. What crashed or hung the server is not tried again."""
        if self.stage == "no calls":
            self.stage = "read-only tools"
        elif self.stage == "read-only tools" and unexplained:
            self.stage = "no calls, for longer"
        elif self.stage not in ("first", "all tools") and not all(offer.read_only for offer in self.offers.values()):
            self.stage = "all tools"
        else:
            return False
        self.tried = set(fatal)
        return True
