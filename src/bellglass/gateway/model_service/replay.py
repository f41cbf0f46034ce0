"""A model that says again what a recorded one said, and notices where the agent no longer does."""

from collections.abc import Callable
from itertools import zip_longest

from bellglass.gateway.model_service.scripted import SIDE_ANSWER, respond
from bellglass.gateway.model_service.service import MAX_RESULT_CHARACTERS
from bellglass.gateway.model_service.source import Admitted, Position
from bellglass.gateway.service import Forward, Response
from bellglass.models.dialect import Dialect
from bellglass.record.conversation import ANSWERS, Exchange, Reply, ToolResult, read_exchanges
from bellglass.record.record import Record

_SHOWN = 80


def recorded_turns(record: Record) -> list[tuple[tuple[ToolResult, ...], Exchange]]:
    """Return each answered turn, after the results that led to it. A failed request hands its results on."""
    turns = []
    results: tuple[ToolResult, ...] = ()
    for exchange in read_exchanges(record):
        results += exchange.results
        if not exchange.side and not exchange.problem:
            turns.append((results, exchange))
            results = ()
    return turns


class ReplayedModel:
    """Sends the recorded answers byte for byte. `steady` takes out of a result what differs in every run."""

    def __init__(self, dialect: Dialect, record: Record, steady: Callable[[str], str]) -> None:
        self._dialect = dialect
        self._record = record
        self._steady = steady
        self._turns = dict(enumerate(recorded_turns(record), 1))
        self._recorded = len(self._turns)
        self._calls = [call for _, exchange in self._turns.values() for call in exchange.reply.calls]
        self._compared = 0
        self._given: dict[Position, Exchange | None] = {}
        self._departures: list[str] = []

    async def answer(self, request: Admitted, forward: Forward) -> Response:
        if request.side:
            return respond(self._dialect, request, SIDE_ANSWER)
        if request.position not in self._given:
            self._given[request.position] = self._choose(request.ask.results)
        exchange = self._given[request.position]
        if exchange is None:
            return respond(self._dialect, request, Reply("The recording ends here."))
        body = b"".join(self._record.read(ANSWERS, exchange.answer))
        return Response(200, [("content-type", exchange.content_type)], body)

    def departures(self) -> list[str]:
        played, recorded = len(self._given), self._recorded
        if played == recorded:
            return self._departures
        return [*self._departures, f"the agent asked for {played} turns, and the recording has {recorded}"]

    def _choose(self, results: tuple[ToolResult, ...]) -> Exchange | None:
        """Take the turn that answered the same call, since subagents run side by side, or else the next."""
        if not self._turns:
            return None
        last = results[-1].id if results else ""
        same = (turn for turn, (led, _) in self._turns.items() if last and any(result.id == last for result in led))
        turn = next(same, next(iter(self._turns)))
        expected, exchange = self._turns.pop(turn)
        self._compare(turn, expected, results)
        return exchange

    def _compare(self, turn: int, expected: tuple[ToolResult, ...], results: tuple[ToolResult, ...]) -> None:
        # Parallel calls finish in any order, so ids are tried first.
        by_id = {result.id: result for result in results if result.id}
        numbers = {call.id: number for number, call in enumerate(self._calls, 1) if call.id}
        for back, before in enumerate(expected, -len(expected)):
            self._compared += 1
            now = by_id.get(before.id) or (results[back] if -back <= len(results) else None)
            where = f"before turn {turn}, tool call {numbers.get(before.id, self._compared)}"
            if now is None:
                self._departures.append(f"{where} gave no result")
            elif difference := self._difference(before.text, now.text[:MAX_RESULT_CHARACTERS]):
                self._departures.append(f"{where} gave {difference}")

    def _difference(self, before: str, now: str) -> str:
        pairs = zip_longest(self._steady(before).split("\n"), self._steady(now).split("\n"))
        for old, new in pairs:
            if old != new:
                return f"{_quote(new, old)} where the recording has {_quote(old, new)}"
        return ""


def _quote(line: str | None, other: str | None) -> str:
    """Show the part of a line in which it starts to differ from another."""
    if line is None:
        return "nothing more"
    same = next((i for i, (a, b) in enumerate(zip_longest(line, other or "")) if a != b), 0)
    start = max(same - _SHOWN // 2, 0)
    return f"`{'…' if start else ''}{line[start : start + _SHOWN]}`"
