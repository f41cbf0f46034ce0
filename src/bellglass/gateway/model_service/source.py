"""Where the answers come from."""

from dataclasses import dataclass
from typing import Protocol

from bellglass.gateway.service import Forward, Headers, Response
from bellglass.models.dialect import Ask

Position = tuple[tuple[str, ...], int, str]


@dataclass(frozen=True)
class Admitted:
    """A request that is within the broker's limits."""

    number: int
    target: str
    headers: Headers
    body: bytes
    """Encoded again from what was checked, so that no other parser can read it differently."""
    ask: Ask

    @property
    def side(self) -> bool:
        """A request for a title or a summary offers the model no tools."""
        return self.ask.counting or not self.ask.tools

    @property
    def position(self) -> Position:
        """Where a conversation stands. A retry stands at the same place; a subagent has other tools."""
        results = self.ask.results
        return self.ask.tools, len(results), results[-1].id if results else ""


class Refusal(Exception):
    """A request that gets no answer from the model. No agent retries the statuses that are used."""

    def __init__(self, kind: str, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.kind = kind
        self.status = status


class Source(Protocol):
    async def answer(self, request: Admitted, forward: Forward) -> Response:
        """Answer, or raise a `Refusal`."""

    def departures(self) -> list[str]:
        """Return, after the run, where it differed from the script or the recording."""


def estimate_tokens(size: int) -> int:
    """Guess from a size in bytes, for when no provider has counted."""
    return size // 4 + 1
