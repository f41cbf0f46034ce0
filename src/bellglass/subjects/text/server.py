"""What an MCP server told its client, from the transcript."""

import binascii
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bellglass.record.sections.mcp import CALL_SPANS, LISTED, TRANSCRIPT, Said
from bellglass.record.sections.text import TextSection
from bellglass.subjects.text.json_text import may_be_prose, strings
from bellglass.subjects.text.piece import Piece
from bellglass.subjects.text.writer import TextWriter

_SERVER = "server"


def gather_server(said: Sequence[Said], raw: Path) -> TextSection:
    """Write a server's instructions, listings and answers into the raw folder of its record."""
    starts = [one.extents[0][0] for one in said]
    offset = 0
    with TextWriter(raw) as writer, (raw.parent / TRANSCRIPT).open("rb") as transcript:
        for line in transcript:
            index = bisect_right(starts, offset) - 1
            span = said[index].span if index >= 0 and said[index].span.startswith(CALL_SPANS) else _SERVER
            offset += len(line)
            for path, found in _message(json.loads(line), span):
                if isinstance(found, bytes):
                    writer.add_file(path, found, "result", private=True)
                else:
                    writer.add(path, found._replace(text=_cleaned(found.text)), private=True)
    return writer.section


def _cleaned(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def _message(message: dict[str, Any], span: str) -> Iterator[tuple[str, Piece | bytes]]:
    result = message.get("result")
    if not isinstance(result, dict):
        yield from _answer(span, str(message.get("method", "error"))[:100], message.get("params", message.get("error")))
    elif span != _SERVER:
        yield from _answer(span, "result", result)
    else:
        for field, kind in LISTED.items():
            for entry in result.pop(field) if isinstance(result.get(field), list) else ():
                known = entry if isinstance(entry, dict) else {}
                name = known.get("uri") or known.get("uriTemplate") or known.get("name")
                yield from _described(f"{kind} {name}"[:200], entry)
        yield from _described(_SERVER, result)


def _described(path: str, entry: object) -> Iterator[tuple[str, Piece]]:
    parts = defaultdict(list)
    for place, text in strings(entry):
        if may_be_prose(text):
            parts[place.replace("properties.", "") or "keys"].append(text)
    return ((path, Piece("\n\n".join(texts), part=part)) for part, texts in parts.items())


def _answer(path: str, part: str, value: object) -> Iterator[tuple[str, Piece | bytes]]:
    texts: list[str] = []
    for place, text in strings(value):
        if place in ("contents.blob", "content.data") or place.endswith(("resource.blob", "messages.content.data")):
            with suppress(ValueError):
                yield path, binascii.a2b_base64(text)
                if text.isascii() and " " not in text:  # Decoding passes over all that is not Base64.
                    continue
        texts += _unwrapped(text)
    yield path, Piece("\n\n".join(dict.fromkeys(filter(may_be_prose, texts))), part=part)


def _unwrapped(text: str) -> list[str]:
    """Many tools answer with JSON in a string. Pairs keep what a repeated key would hide."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return [
                inner
                for _, inner in strings(
                    json.loads(text, object_pairs_hook=lambda pairs: [{key: item} for key, item in pairs])
                )
            ]
    return [text]
