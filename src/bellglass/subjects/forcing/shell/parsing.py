"""Shell code as a syntax tree, with the gaps of tree-sitter's grammar worked around."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node

from bellglass.subjects.forcing.trees import TooHardError, tree

_BASH = Language(tree_sitter_bash.language())
_LONGEST_PIPELINE = 2000
_MOST_REPAIRS = 12
_MOST_REPARSED_BYTES = 1 << 20
_PATTERN = rb"""(?:[^\n{}'"`\\$]|\\.|\$(?![({])|\$\{\w+\}|"[^\n"'`(]*"|'[^\n"']*'){1,200}+"""
# The parser reads a copy, in which each match, or its group, is overwritten with a character that keeps the structure.
_DISGUISES: tuple[tuple[bytes, bytes], ...] = (
    (rb"[\x00-\x08\x0b-\x1f\x80-\xff]+", b"_"),
    (rb"(<>)", b">"),
    (rb"\b(time|coproc) +(?:[{(]|\[\[ |(?:if|for|while|until|case) )", b" "),
    (rb"\$\{(?:\w{1,80}|[@*])(?:\[[\w@*$]{1,80}\])?[#%/^,](" + _PATTERN + rb")\}", b"_"),
    (rb"\$\{(?:\w{1,80}|[@*])(?:\[[\w@*$]{1,80}\])?:(?![-=?+])(" + _PATTERN + rb")\}", b"0"),
    (rb"\$\(\((?:[^\n()`'\"]|(?<!\$)\([^\n()`'\"]*\)){1,200}+\)\)", b"_"),
    (rb"(?<![^\s;&|(!])(\[)\s", b"_"),
    (rb"(?<![\w${])\w++(#)", b"0"),
    (rb"[\w/.*](\$)[\"/|\s]", b"_"),
    (rb"\s(<<)< ?[\"'$\w]", b" "),
    (rb"(?:\]\]|\)\))( )(?:then|do)\b", b";"),
    (rb"\bfor \w+( )do\b", b";"),
    (rb";;(&)\s+esac\b", b" "),
    (rb"(?<=\s)==(?=\s)(?![^\n]{0,200}(?:\]\]|\)\)))", b"_"),
)
# These lose some of what is inside, so they are only for code that needs them.
_CASE_WORD = rb"""(?:[^\s()|&;<>'"`\\$#]|\\.|\$(?!\()|"[^\n"`(]*"|'[^\n']*')++"""
_HEAVY_DISGUISES: tuple[tuple[bytes, bytes], ...] = (
    (rb"(?m)(?:^|;;|\bin )[ \t]*+(" + _CASE_WORD + rb"(?: *\| *(?:\\\n\s*)?" + _CASE_WORD + rb"){0,99}+) *\)", b"_"),
    (rb"(?<!\\)`(?:[^`\n&|]|(?<!\|)\|(?!\|)|>&){1,400}+`", b"_"),
    (rb"\\ ", b"_"),
    (rb"(?m)\w= +\w{1,80}?(\w=)$", b"="),
)
_CONTROL = re.compile(rb"&&|\|\||\(\s*\)|<<|(?:^|[;&|({`])\s*(?:if|elif|case|for|while|until|select|function)\s")
_GOES_ON = re.compile(
    rb"(?<!<)<<(?!<)-?[ \t]*+([^\s;&|<>()]{1,80}+)(?:(?!\s#).|\\\n){0,400}?(?:&&|\|&?)[ \t]*+(?:#.*)?\n"
)
_CHAINS = {"list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect"}
_NAME = re.compile(rb"\$\{?[!#]?([A-Za-z_]\w*|[1-9@*])")


@dataclass(frozen=True)
class Parsed:
    root: Node
    replaced: tuple[int, ...]
    """Where each line begins that it could not read."""
    unread: tuple[tuple[int, int], ...]
    """Those of them, as offsets, that may hide a branch."""


def parse(code: bytes, deadline: float, start: int = 0) -> Parsed:
    """Parse code that lies at offset `start`. A line that the grammar cannot read is taken for one plain command."""
    if any(line.count(b"|") > _LONGEST_PIPELINE for line in re.sub(rb"\\\n|(?<=\|)\s+", b"", code).split(b"\n")):
        raise TooHardError
    copy, replaced = bytearray(b" " * start + code + b"\n"), []
    unread: list[tuple[int, int]] = []
    for disguises in (_DISGUISES, _HEAVY_DISGUISES):
        for pattern, disguise in disguises:
            for found in re.finditer(pattern, bytes(copy[start:])):
                first, last = found.span(found.lastindex or 0)
                copy[start + first : start + last] = disguise * (last - first)
        root = tree(_BASH, bytes(copy), deadline)
        while bodies := _hide_documents(copy, root):
            unread += bodies
            root = tree(_BASH, bytes(copy), deadline)
        if not root.has_error:
            break
    for _ in range(min(_MOST_REPAIRS, _MOST_REPARSED_BYTES // len(copy))):
        if not root.has_error:
            break
        at = min(max(_first_error(root), start), len(copy) - 1)
        first, last = max(copy.rfind(b"\n", 0, at) + 1, start), copy.find(b"\n", at)
        while copy[first - 2 : first] == b"\\\n":
            first = max(copy.rfind(b"\n", 0, first - 1) + 1, start)
        while copy[last - 1 : last] == b"\\" and last < len(copy) - 1:
            last = copy.find(b"\n", last + 1)
        line = bytes(copy[first:last])
        if not line.strip(b": \t"):
            break
        if _CONTROL.search(line):
            unread.append((first, last))
        replaced.append(first)
        copy[first:last] = b":" * len(line)
        root = tree(_BASH, bytes(copy), deadline)
    return Parsed(root, tuple(replaced), tuple(unread))


def _hide_documents(copy: bytearray, root: Node) -> list[tuple[int, int]]:
    """After `cat <<E &&` or `|`, the grammar takes the document for the next command. Blank it, and return where."""
    bodies, at = [], 0
    while found := _GOES_ON.search(copy, at):
        start, at = found.span()
        if not (node := root.descendant_for_byte_range(start, start + 2)) or node.type not in ("<<", "<<-"):
            at = start + 2
            continue
        word = re.escape(bytes(found[1]).translate(None, b"'\"\\"))
        if not (end := re.compile(rb"(?m)^\t{0,%d}%b$" % (99 * (node.type == "<<-"), word)).search(copy, at)):
            break
        bodies.append((at, end.start()))
        copy[start + 1 : node.end_byte] = b" " * (node.end_byte - start - 1)
        copy[at : end.end()] = re.sub(rb".", b" ", copy[at : end.end()])
        at = end.end()
    return bodies


def _first_error(node: Node) -> int:
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    # What an error wraps was mostly read well: the trouble is at its last loose token.
    loose = [child for child in node.children if not child.is_named] if node.is_error else []
    return (loose[-1] if loose else node).start_byte


def operands(statement: Node) -> list[tuple[Node | None, list[Node]]]:
    """Split a statement at `&&` and `||` into each operator and what follows it. The tree groups these wrongly."""
    found: list[tuple[Node | None, list[Node]]] = [(None, [])]
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        if node.type in ("&&", "||"):
            found.append((node, []))
        elif node.type in _CHAINS:
            waiting += reversed(node.children)
        elif node.is_named and node.type != "comment":
            found[-1][1].append(node)
    return found


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def names_in(code: bytes) -> set[str]:
    """Return the variables that some code expands. `@` stands for any positional parameter."""
    return {"@" if name in b"123456789@*" else name.decode() for name in _NAME.findall(code)}


class Text:
    """Source text, and the changes to it. None adds or removes a line."""

    def __init__(self, text: str, first_line: int) -> None:
        self.code = text.encode(errors="replace")
        self.replaced: set[int] = set()
        """See `Parsed.replaced`."""
        self._first_line = first_line
        self._newlines = [found.start() for found in re.finditer(b"\n", self.code)]
        self._edits: list[tuple[int, int, bytes]] = []

    def __getitem__(self, node: Node) -> bytes:
        return self.code[node.start_byte : node.end_byte]

    def head(self, node: Node) -> bytes:
        """Return its beginning. Copying all of each nested node would take quadratic time."""
        return self.code[node.start_byte : min(node.end_byte, node.start_byte + 4096)]

    def line(self, offset: int) -> int:
        return self._first_line + bisect_left(self._newlines, offset)

    def insert(self, offset: int, text: str) -> None:
        self._edits.append((offset, offset, text.encode()))

    def replace(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text.encode() + b"\\\n" * self.code.count(b"\n", start, end)))

    def append(self, node: Node, text: str) -> None:
        """Add to a node's end, ahead of whatever is inserted there for the next one."""
        self._edits.append(
            (node.end_byte - 1, node.end_byte, self.code[node.end_byte - 1 : node.end_byte] + text.encode())
        )

    def spliced(self, offsets: list[int]) -> tuple[bytes, list[int]]:
        """Return the changed text, and where each of `offsets` now is, before anything that was inserted there."""
        parts, starts, growth, at = [], [], [0], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            if start >= at:
                parts += [self.code[at:start], text]
                starts.append(start)
                growth.append(growth[-1] + len(text) - (end - start))
                at = end
        moved = [offset + growth[bisect_left(starts, offset)] for offset in offsets]
        return b"".join([*parts, self.code[at:]]), moved
