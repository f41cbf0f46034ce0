"""Splits a test that joins conditions, so that a trigger can be forced while the filter beside it stays real."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from bellglass.subjects.forcing.shell.parsing import descendants, operands, parse
from bellglass.subjects.forcing.trees import deadline_for

_JOINED = re.compile(rb"\[\[ [^\n]{0,400}?(?:&&|\|\|)|\[ [^\n]{0,400}? -[ao] ")
_TOKEN = re.compile(rb""""(?:[^"\\]|\\.)*+"|'[^']*+'|\$\([^()]*+\)|\\.|&&|\|\||(?<= )-[ao](?= )|[()`]""")
_REPEATING = ("do_group", "function_definition")
_BLOCKS = ("do_group", "compound_statement", "if_statement", "elif_clause", "else_clause", "case_item")


def split_tests(text: str) -> str:
    """Turn `[[ a && b ]]` into `[[ a ]] && [[ b ]]`, wherever a loop's item may be tested."""
    code = text.encode(errors="replace")
    if not _JOINED.search(code) or (root := parse(code, deadline_for(code)).root).has_error:
        return text
    pieces, at = [], 0
    for start, end, joint in sorted(joint for test in _tests(root, code) for joint in _joints(code, test)):
        pieces += [code[at:start], joint]
        at = end
    return b"".join([*pieces, code[at:]]).decode(errors="replace")


def _tests(root: Node, code: bytes) -> Iterator[Node]:
    """Yield those that begin a statement, since after `||` or `!` the halves would group otherwise."""
    until = 0
    for scope in descendants(root):
        if scope.type in _REPEATING and scope.start_byte >= until:
            until = scope.end_byte
            for block in (one for one in descendants(scope) if one.type in _BLOCKS):
                for statement in block.named_children:
                    first = operands(statement)[0][1]
                    if len(first) == 1 and code.startswith((b"[ ", b"[[ "), statement.start_byte):
                        yield first[0]


def _joints(code: bytes, test: Node) -> list[tuple[int, int, bytes]]:
    double = code.startswith(b"[[", test.start_byte)
    operators = {b"&&": b"&&", b"||": b"||"} if double else {b"-a": b"&&", b"-o": b"||"}
    tokens = list(_TOKEN.finditer(code, test.start_byte, min(test.end_byte, test.start_byte + 2000)))
    found = [one for one in tokens if one[0] in operators]
    words = code[test.start_byte : test.start_byte + 6].split()
    is_plain = not any(one[0] in (b"(", b")", b"`", b"\\(") for one in tokens) and words[1:2] not in ([b"-a"], [b"-o"])
    if not is_plain or len({one[0] for one in found}) != 1 or test.end_byte - test.start_byte > 2000:
        return []
    if re.search(rb"=~|\n", code[test.start_byte : found[-1].end()]):
        return []
    joint = b" ]] %s [[ " if double else b" ] %s [ "
    return [(*one.span(), joint % operators[one[0]]) for one in found if not code.startswith(b"\n", one.end())]
