"""A JSON or TOML file whose values know their lines."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bellglass.errors import BellglassError
from bellglass.tomlfile import parse_json, parse_toml

_MAX_LENIENT = 128 << 10
_TOKEN = re.compile(r"""(?:"((?:[^"\\\n]|\\.)*)"?|([\w$-]+))([ \t]*[:=.\]])?|\n""")


@dataclass(frozen=True)
class Node:
    value: Any
    file: str
    line: int = 0
    key: str = ""
    """The key that it has, or that its list has."""
    children: tuple["Node", ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Node":
        return next((child for child in self.entries() if child.key == key), Node(None, self.file, self.line, key))

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def is_table(self) -> bool:
        return isinstance(self.value, dict)

    def entries(self) -> tuple["Node", ...]:
        return self.children if self.is_table else ()

    def each(self) -> tuple["Node", ...]:
        """Manifests give one value or a list of them."""
        return self.children if isinstance(self.value, list) else (self,) if self else ()

    def known_as(self, file: str) -> "Node":
        return replace(self, file=file, children=tuple(child.known_as(file) for child in self.children))

    def descendants(self, without: frozenset[str] = frozenset()) -> Iterator[tuple["Node", "Node"]]:
        """Yield each key at any depth with its table, but none of those named or under them."""
        for child in self.children:
            if child.key not in without:
                if self.is_table:
                    yield self, child
                yield from child.descendants(without)


def parse(text: str, file: str) -> Node:
    try:
        data = parse_toml(text, file) if file.lower().endswith(".toml") else parse_json(text, file, _MAX_LENIENT)
        return _Lines(text, file).node(data, "", 1)
    except RecursionError:
        raise BellglassError(f"{file} is nested too deeply", "Correct it there") from None


class _Lines:
    """The parsers keep the order of keys, so each key stands at the next place where its name does."""

    def __init__(self, text: str, file: str) -> None:
        self._file = file
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._last = (-1, 1)
        self._openings = {number for number, one in enumerate(text.split("\n"), 1) if one.endswith(('"""', "'''"))}
        line = 1
        for token in _TOKEN.finditer(text):
            line += token[0] == "\n"
            if token[3]:
                self._places[token[1] or token[2]].append((token.start(), line))

    def node(self, value: object, key: str, line: int, *, listed: bool = False) -> Node:
        children: tuple[Node, ...] = ()
        if isinstance(value, dict):
            children = tuple(self.node(inner, name, self._next(name)) for name, inner in value.items())
            line = children[0].line if listed and children else line
        elif isinstance(value, list):
            children = tuple(self.node(inner, key, line, listed=True) for inner in value)
        elif isinstance(value, str) and "\n" in value and line in self._openings:
            line += 1  # TOML drops the newline that a long string starts with.
        return Node(value, self._file, line, key, children)

    def _next(self, key: str) -> int:
        if places := self._places.get(key):
            self._last = places[min(bisect_right(places, self._last), len(places) - 1)]
        return self._last[1]
