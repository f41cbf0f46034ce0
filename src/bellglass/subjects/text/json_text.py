"""The text in JSON: a notebook's cells, and the strings of any value."""

import json
import re
from collections.abc import Iterator

from bellglass.subjects.text.piece import Piece


def strings(value: object, place: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string of a JSON value, and where in it that is."""
    waiting = [(place, value)]
    while waiting:
        place, value = waiting.pop()
        if isinstance(value, str):
            yield place, value
        elif isinstance(value, list):
            waiting += ((place, item) for item in reversed(value))
        elif isinstance(value, dict):
            for key, item in reversed(value.items()):
                waiting.append((f"{place}.{key}".lstrip(".")[-200:], item))
                if len(words := re.split(r"[\s_-]+", key)) > 3 or not key.isascii():  # a name can be a sentence too
                    waiting.append((place, " ".join(words)))


def may_be_prose(text: str) -> bool:
    """Not a keyword such as `string` or `text/plain`."""
    return len(text) > 20 or " " in text or not text.isascii()


def read_notebook(text: str) -> Iterator[Piece]:
    """An agent is shown the cells, whose lines the file splits into separate strings."""
    try:
        notebook = json.loads(text, object_pairs_hook=_without_repeats)
        cells = [(cell, "".join(text for _, text in strings(cell.pop("source")))) for cell in notebook["cells"]]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        yield Piece(text, "code")
        return
    for number, (cell, source) in enumerate(cells, 1):
        yield Piece(source, "code" if cell.get("cell_type") == "code" else "markdown", f"cell {number}")
        yield Piece(_lines(cell.pop("outputs", None)), part=f"output of cell {number}")
    yield Piece(_lines(notebook), part="metadata")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would hide a value")
    return table


def _lines(value: object) -> str:
    found = (text for place, text in strings(value) if may_be_prose(text) and (" " in text or "image/" not in place))
    return "".join(text if text.endswith("\n") else f"{text}\n\n" for text in found)
