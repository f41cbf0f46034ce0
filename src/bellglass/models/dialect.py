"""What each provider's wire format must be able to say."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bellglass.models.content import Json
from bellglass.record.conversation import Reply, ToolResult


@dataclass(frozen=True)
class Ask:
    """A request for inference, as far as Bellglass needs to understand it."""

    model: str
    stream: bool
    tools: tuple[str, ...]
    """The tools that the agent runs itself."""
    remote: tuple[str, ...]
    """Everything that would make the provider fetch or run something."""
    results: tuple[ToolResult, ...]
    counting: bool = False
    """It only asks how many tokens the input has."""


@dataclass(frozen=True)
class Dialect:
    """One provider API. `read_ask` and `read_reply` raise one of `MALFORMED` for what is not in that API."""

    paths: re.Pattern[str]
    """The inference paths."""
    key_header: tuple[str, str]
    """The header that carries the key, and what precedes the key in it."""
    read_ask: Callable[[str, Json], Ask]
    read_reply: Callable[[list[Json]], Reply]
    """Takes the events of a stream, or the one document of a plain answer."""
    write_reply: Callable[[Ask, Reply, int], Json | list[Json]]
    """Gives one document, or events if the request asked for a stream. The number makes its ids unique."""
    remote_keys: tuple[str, ...]
    """The keys of a request that `read_ask` reports as remote."""
    versioned_base: bool = False
    """This API's base URLs end with the version, as in `https://api.openai.com/v1`."""
    stream_end: bytes = b""
    steer: Callable[[str, str], str] = lambda path, model: path
    """Puts the run's model into a path, if this API's agent cannot be kept from choosing its own."""

    def encode(self, answer: Json | list[Json]) -> tuple[str, bytes]:
        """Return the content type and bytes of what `write_reply` gave."""
        if isinstance(answer, dict):
            return "application/json", json.dumps(answer).encode()
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in answer)
        events = (f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, answer, strict=True))
        return "text/event-stream", "".join(events).encode() + self.stream_end


def documents(body: bytes) -> list[Json]:
    """Return the JSON objects of an answer, streamed or not. A stream that was cut short gives what came before."""
    if body.lstrip()[:1] in (b"{", b"["):
        whole = json.loads(body)
        return whole if isinstance(whole, list) else [whole]
    found = []
    for event in re.split(rb"\r\n\r\n|\n\n|\r\r", body):
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        try:
            found.append(json.loads(data))
        except ValueError:
            continue
    return found


def objects_in(value: Any, opaque: Iterable[str] = ()) -> Iterator[Json]:
    """Yield every object within `value`, without entering the keys in `opaque`."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += (inner for key, inner in value.items() if key not in opaque)
        elif isinstance(value, list):
            pending += value


def is_link(url: Any) -> bool:
    """Say whether the provider would have to fetch this, as it need not for a `data:` URL."""
    return isinstance(url, str) and not url.startswith("data:")
