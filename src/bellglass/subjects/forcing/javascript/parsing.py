"""Parses JavaScript and TypeScript, and repairs the fragments that documents are full of. Lines stay as they were."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node

from bellglass.subjects.forcing.language import Source
from bellglass.subjects.forcing.trees import deadline_for, tree

_GRAMMARS = {
    "js": tree_sitter_javascript.language,
    "ts": tree_sitter_typescript.language_typescript,
    "tsx": tree_sitter_typescript.language_tsx,
}
_LONGEST_REPAIRED = 16 << 10
_MOST_SUSPECTS = 40
_ELLIPSIS = re.compile(r"(?:\.\.\.|…)(?=[ \t]*(?:[,;)\]}]|//|/\*|$))", re.MULTILINE)
_PLACEHOLDER = re.compile(r"([=(,:] *)<[A-Za-z][\w -]{0,40}>(?= *(?:[,;)]|$))", re.MULTILINE)
_AWAIT = re.compile(rb"await(?![ \t]+[\w$])")
_SPACE = re.compile("|".join(map(chr, (0xA0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000, 0xFEFF))).encode())
_CONTEXTUAL = re.compile(rb"(?<![\w$])(?:await|yield)(?![\w$])")
_NAMES = (
    "identifier",
    "shorthand_property_identifier",
    "shorthand_property_identifier_pattern",
    "statement_identifier",
)
_SCOPES = ("function", "function_expression", "function_declaration", "method_definition", "class_body")
_SURROUNDINGS = (("({", "\n})"), ("class Example{", "\n}"), ("switch(example){", "\n}"), ("example", ""), ("", "\n}"))


def parse(source: Source) -> tuple[bytes, Node, list[int]]:
    """Return the text as it was parsed, its tree, which may still have errors, and the lines that were left out."""
    grammars = ("js", "tsx")
    if source.language == "typescript":
        grammars = ("tsx", "ts") if source.dialect in ("tsx", "jsx") else ("ts", "tsx")
    data = source.text.encode(errors="replace")
    trees, deadline = [], deadline_for(data)
    for grammar in grammars:
        root = _tree(grammar, data, deadline)
        trees.append((data, _as_script(grammar, data, root, deadline) or root))
        if not trees[-1][1].has_error:
            return *trees[-1], []
    if len(data) <= _LONGEST_REPAIRED:
        grammar = grammars[_damage(trees[1][1]) < _damage(trees[0][1])]
        for text in _repairs(data.decode()):
            trees.append((text.encode(), _tree(grammar, text.encode(), deadline)))
            if not trees[-1][1].has_error:
                return *trees[-1], []
        # A file with such a line never runs, but a reader takes what they need from a block.
        lines = trees[2][0].split(b"\n")
        for row in () if source.place else _suspects(trees[2][1]):
            rest = b"\n".join([*lines[:row], b"", *lines[row + 1 :]])
            if not (root := _tree(grammar, rest, deadline)).has_error and rest.strip():
                return rest, root, [source.line + row]
    return *min(trees[:3], key=lambda one: _damage(one[1])), []


def _tree(grammar: str, data: bytes, deadline: float) -> Node:
    """Before a bracket or a line's end, the grammar may take `await` for a name. It then reads `void` in its place."""
    # It adds no missing semicolon after a space that is not ASCII.
    data = data if data.isascii() else _SPACE.sub(lambda found: b" " * len(found[0]), data)
    root = tree(_language(grammar), data, deadline)

    def disguised(found: re.Match[bytes]) -> bytes:
        node = root.descendant_for_byte_range(*found.span())
        return b"void " if node and node.type == "identifier" and node.byte_range == found.span() else found[0]

    if root.has_error or (copy := _AWAIT.sub(disguised, data)) == data:
        return root
    return root if (again := tree(_language(grammar), copy, deadline)).has_error else again


def _as_script(grammar: str, data: bytes, root: Node, deadline: float) -> Node | None:
    """Parse code that uses `await` or `yield` as a name, as a script may outside async functions and generators."""
    starts = {found.start() for found in _CONTEXTUAL.finditer(data)}
    nodes = (root.descendant_for_byte_range(at, at + 1) for at in starts)
    is_name = root.has_error or any(node and node.type in _NAMES for node in nodes)
    if not starts or not (is_name or any(_AWAIT.match(data, at) for at in starts)):
        return None
    copy, waiting = bytearray(data), [(root, set[str]())]
    while waiting:
        node, keywords = waiting.pop()
        children, at = node.children, node.start_byte
        if not children and at in starts and ("async" if data.startswith(b"await", at) else "*") not in keywords:
            # Only at the top of a file can `await (a)` be either.
            copy[at], is_name = ord("_"), is_name or bool(keywords)
        elif node.type.endswith(_SCOPES):
            keywords = {one.type for one in children}
        waiting += ((one, keywords) for one in children)
    if not is_name or copy == data:
        return None
    return None if (again := _tree(grammar, bytes(copy), deadline)).has_error else again


def _suspects(root: Node) -> list[int]:
    """Return the rows that may be to blame: those of the first error, and then those around it."""
    node = root
    while not node.is_error and (inner := next((one for one in node.children if one.has_error), None)):
        node = inner
    first, last = node.start_point[0], node.end_point[0]
    rows = [*range(first, last + 1), *range(first - 1, -1, -1), *range(last + 1, root.end_point[0] + 1)]
    return rows[:_MOST_SUSPECTS]


@cache
def _language(grammar: str) -> Language:
    return Language(_GRAMMARS[grammar]())


def _repairs(text: str) -> Iterator[str]:
    yield (text := _PLACEHOLDER.sub(r"\1placeholder", _ELLIPSIS.sub("omitted", text)))
    yield from (before + text + after for before, after in _SURROUNDINGS)
    yield f"[{text}\n]"  # the items of a list, each with its comma
    yield re.sub(r"(<\w[^<>\n]{0,200}[^/\n])>(?=\n\})", r"\1/>", text)  # an element that is never closed
    # Several examples in a row, each an object or an element.
    yield (text := re.sub(r"^(?=<[A-Za-z>])", ";", text, flags=re.MULTILINE))
    yield re.sub(r"^\{(.*)\},?(?=\s*(?://.*)?$)|^\{|^\},?", _parenthesize, text, flags=re.MULTILINE)


def _parenthesize(match: re.Match[str]) -> str:
    return f";({{{match[1]}}});" if match[1] is not None else ";({" if match[0] == "{" else "});"


def _damage(root: Node) -> int:
    """Count the bytes that did not parse."""
    total, waiting = 0, [root]
    while waiting:
        node = waiting.pop()
        if node.is_error or node.is_missing:
            total += node.end_byte - node.start_byte + 1
        else:
            waiting += (one for one in node.children if one.has_error)
    return total
