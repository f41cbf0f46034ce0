"""What a rewrite keeps track of, and the walk that copies whatever needs no change.

Rewritten code calls `$$frame`, the running function's (`runtime/frame.js`), and `$$module` (`runtime/loader.js`). Each
call names a point by its number. The table of points tells the runtime which guards lead to which statement.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from tree_sitter import Node

from bellglass.subjects.forcing.language import Source

SCOPE = "$$code=>eval($$code)"
"""Lets the runtime read and set the variables at a point."""
_MOST_ITEMS = 64
_TYPES = """type_annotation type_arguments type_parameters asserts_annotation type_predicate_annotation comment
accessibility_modifier override_modifier implements_clause hash_bang_line html_comment"""
_ERASED = frozenset(_TYPES.split())


class UnparsedError(Exception):
    """The statement that is being rewritten has a syntax error."""


class Point(msgspec.Struct, omit_defaults=True):
    """A statement, or a guard with numbered sides."""

    line: int
    start: int
    end: int
    owner: int
    """The function that it lies in."""
    guard: tuple[int, int] | None
    """The innermost guard around it, and the side."""
    kind: str = "statement"
    statement: int = -1
    until: tuple[int, ...] = ()
    """For each side, or for a jump, the offset up to which it skips the code that follows."""
    wanted: tuple[int, ...] = ()
    """The sides to take even if they hold no statement."""
    caught: bool = False
    binds: tuple[str, ...] = ()
    operands: tuple[str, ...] = ()
    """The variables that a condition tests as they are."""
    items: tuple[str, ...] = ()
    """The loop variables and parameters that it depends on."""
    derived: tuple[str, ...] = ()
    """All that was made of those items, or came with them."""


class Function(msgspec.Struct, omit_defaults=True):
    line: int
    maker: int = -1
    """The statement that makes it."""
    parameters: list[Any] = []
    """For each, 0 to pass a stand-in, 1 to leave it its default, or the keys that have defaults."""
    each: bool = False
    """It is the body of a loop, as in `forEach`."""
    selects: bool = False
    """It picks items, as in `filter`."""
    method: bool = False
    private: str = ""
    constructs: bool = False


@dataclass(frozen=True)
class Place:
    """Where in the code the walk is."""

    owner: int = 0
    statement: int = -1
    guard: tuple[int, int] | None = None
    control: frozenset[str] = frozenset()
    """The items that the guards around it depend on."""
    caught: bool = False
    break_to: int = 0
    continue_to: int = 0
    yields: bool = False
    steered: bool = True
    """False in defaults and fields, which run in no frame of their own."""


@dataclass
class Writer:
    source: Source
    data: bytes
    rules: Mapping[str, Callable[["Writer", Node], str]]
    place: Place = Place()
    points: list[Point] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    statements: list[tuple[int, int]] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    """The lines that did not parse."""
    embedded: list[Source] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """Every name that is used as a value."""
    imports: list[tuple[str, int, dict[str, str]]] = field(default_factory=list)
    """Each module's name, line, and the export that each local name takes."""
    exports: dict[str, str] = field(default_factory=dict)
    declared: dict[str, None] = field(default_factory=dict)
    """The names of the block that is being written."""
    hoisted: dict[str, str] = field(default_factory=dict)
    """Its functions, each with the code that registers it."""
    origins: dict[str, frozenset[str]] = field(default_factory=dict)
    """The items that each variable was made of."""
    siblings: dict[str, frozenset[str]] = field(default_factory=dict)
    triggers: set[str] = field(default_factory=set)
    """The variables that hold something of the date, the platform or the environment."""
    used: set[str] = field(default_factory=set)
    """The items that the expression so far depends on."""
    pauses: int = 0
    """Counts `await` and `yield` in this function."""
    calls: int = 0
    is_module: bool = False

    def write(self, node: Node | None) -> str:
        if node is None or node.type in _ERASED:
            return ""
        if node.is_error or node.is_missing:
            raise UnparsedError
        rule = self.rules.get(node.type) if node.is_named else None
        return rule(self, node) if rule else self.copy(node)

    def copy(self, node: Node, changed: Mapping[Node, Callable[[Node], str]] | None = None) -> str:
        """Return its text with its children rewritten."""
        texts: list[str] = []
        at = node.start_byte
        for child in node.children:
            texts += self.data[at : child.start_byte].decode(), (changed or {}).get(child, self.write)(child)
            at = child.end_byte
        return "".join(texts) + self.data[at : node.end_byte].decode()

    def text(self, node: Node | None) -> str:
        return self.data[node.start_byte : node.end_byte].decode() if node else ""

    def line(self, node: Node) -> int:
        return self.source.line + node.start_point[0]

    def tracked(self, node: Node | None) -> tuple[str, frozenset[str]]:
        """Rewrite it, and say which items it depends on."""
        outer, self.used = self.used, set()
        text = self.write(node)
        used, self.used = frozenset(self.used), outer | self.used
        return text, used

    @contextmanager
    def inside(self, **changes: Any) -> Iterator[None]:
        outer, self.place = self.place, replace(self.place, **changes)
        try:
            yield
        finally:
            self.place = outer

    def side(self, guard: int, side: int, **changes: Any) -> Any:
        control = self.place.control.union(self.points[guard].items)
        return self.inside(guard=(guard, side), control=control, **changes)

    def point(self, node: Node, kind: str = "statement", **details: Any) -> int:
        place = self.place
        where = (self.line(node), node.start_byte, node.end_byte, place.owner, place.guard)
        self.points.append(Point(*where, kind, caught=place.caught, **details))
        return len(self.points) - 1

    def count(self, node: Node, body: Node | None = None) -> int:
        """Add a statement, whose head ends where `body` begins."""
        last = body.start_point[0] if body else node.end_point[0]
        self.statements.append((self.line(node), self.source.line + last))
        return self.point(node, statement=len(self.statements) - 1)

    def depend(self, point: int, items: frozenset[str]) -> None:
        if items:
            group = items.union(*(self.siblings.get(item, ()) for item in items))
            self.points[point].items = tuple(sorted(items))
            self.points[point].derived = tuple(name for name, made in self.origins.items() if made & group)

    def derive(self, names: Iterable[str], items: frozenset[str]) -> None:
        for name in names:
            self.origins.pop(name, None)
            if items:
                self.origins[name] = frozenset(sorted(items)[:_MOST_ITEMS])
                if len(self.origins) > _MOST_ITEMS:
                    del self.origins[next(iter(self.origins))]

    def add_items(self, names: Iterable[str], beside: frozenset[str] = frozenset()) -> None:
        """Note variables that take one value after another: those of a loop, or parameters."""
        own = list(names)[:_MOST_ITEMS]
        for name in own:
            self.derive([name], frozenset({name}))
            self.siblings[name] = beside.union(own)


def child(node: Node, name: str) -> Node:
    if (found := node.child_by_field_name(name)) is None:
        raise UnparsedError
    return found


def parts(node: Node) -> list[Node]:
    return [one for one in node.named_children if one.type != "comment"]


def has(node: Node, keyword: str) -> bool:
    return any(one.type == keyword and not one.is_named for one in node.children)


def check(node: Node) -> None:
    """Refuse a node with an error among its own children, for rules that pick some children and drop the rest."""
    if node.has_error and any(one.is_error or (one.is_missing and one.type != ";") for one in node.children):
        raise UnparsedError


def bound(writer: Writer, pattern: Node) -> list[str]:
    """Return the names that a pattern binds."""
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        return [writer.text(pattern)]
    if pattern.type in ("object_pattern", "array_pattern", "rest_pattern", "formal_parameters"):
        return [name for one in pattern.named_children for name in bound(writer, one)]
    if pattern.type in ("member_expression", "subscript_expression"):
        return []
    inner = next(filter(None, map(pattern.child_by_field_name, ("pattern", "left", "value"))), None)
    return bound(writer, inner) if inner else []


def quote(value: object) -> str:
    return msgspec.json.encode(value).decode()
