"""Writing the gateway's copy of the conversation into the record."""

from collections import Counter
from pathlib import Path

import msgspec

from bellglass.record import codec
from bellglass.record.conversation import ANSWERS, EXCHANGES, Exchange, ToolResult

MAX_RESULT_CHARACTERS = 1 << 16


class Transcript:
    def __init__(self, record_folder: Path) -> None:
        self._exchanges = record_folder / EXCHANGES
        self._answers = record_folder / ANSWERS
        self._known: Counter[int] = Counter()

    def fresh(self, results: tuple[ToolResult, ...]) -> tuple[ToolResult, ...]:
        """Return the results that are new: each request repeats the whole conversation."""
        counts: Counter[int] = Counter()
        new = []
        for result in results:
            # By content too, so that a forged result cannot keep the real one out.
            key = hash(result)
            counts[key] += 1
            if counts[key] > self._known[key]:
                new.append(msgspec.structs.replace(result, text=result.text[:MAX_RESULT_CHARACTERS]))
        self._known |= counts
        return tuple(new)

    def write(self, exchange: Exchange, answer: bytes = b"") -> None:
        if answer:
            with self._answers.open("ab") as file:
                exchange = msgspec.structs.replace(exchange, answer=((file.tell(), len(answer)),))
                file.write(answer)
        with self._exchanges.open("ab") as file:
            file.write(codec.dumps(exchange) + b"\n")
