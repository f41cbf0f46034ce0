"""Rewrites statements and `&&` lists, so that each reports itself and the runtime decides each branch."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tree_sitter import Node

from bellglass.record.forcing import MARKS
from bellglass.subjects.forcing.language import Source
from bellglass.subjects.forcing.shell.arrays import Arrays
from bellglass.subjects.forcing.shell.commands import RESERVED, Commands
from bellglass.subjects.forcing.shell.joined import split_tests
from bellglass.subjects.forcing.shell.parsing import Text, names_in, operands, parse
from bellglass.subjects.forcing.shell.tables import Branch, Side, Statement
from bellglass.subjects.forcing.trees import deadline_for

_MOST_DEPTH = 60
_HEADS = {"then", "do_group", "in", "compound_statement", "subshell"}
LOOPS = ("while_statement", "for_statement", "c_style_for_statement")
_COMPOUND = {*LOOPS, "if_statement", "case_statement", "function_definition", "compound_statement", "subshell"}
_LEAVES = {b"exit": "exit", b"exec": "exit", b"return": "function", b"continue": "loop", b"break": "loop"}
_Documents = list[tuple[Node, list[Node]]]
"""The start of each here-document whose body is still to come, and the commands that it goes into."""


class Statements(ABC):
    def __init__(self, source: Source, number: int, *, counted: bool = True) -> None:
        """Code that is not `counted` only gets its stand-ins."""
        self.text = Text(split_tests(source.text), source.line)
        self.commands = Commands(source, number, self.text, self._nested)
        self.statements: list[Statement] = []
        self.branches: list[Branch] = []
        self.unread: set[int] = set()
        """The lines that the grammar could not read."""
        self.straight = not re.search(rb"\beval\b|\$\{\w+:?\?", self.text.code)
        """It is one statement, or one list that ends well only if all of it has run."""
        self._number, self._counted, self._depth = number, counted, 0
        self._deadline = deadline_for(self.text.code)
        self._arrays = Arrays(source.prelude.encode(errors="replace") + b"\n" + self.text.code)
        self._leaves = dict(_LEAVES)
        self._guards: dict[str, list[Side]] = {"exit": [], "function": [], "loop": []}
        """The sides that last to the end of the script, function or loop."""
        with self._closing(*self._guards):
            self._parse(0, len(self.text.code))

    def _parse(self, start: int, end: int) -> None:
        parsed = parse(self.text.code[start:end], self._deadline, start)
        self.text.replaced.update(parsed.replaced)
        self._block([parsed.root] if parsed.root.is_error else parsed.root.children)
        for span in parsed.unread:
            self._miss(*span)

    def _nested(self, node: Node, optional: bool) -> None:
        self.straight &= not optional
        if node.type != "raw_string":
            self._block(node.children, counts_first=optional)
        else:
            self._parse(node.start_byte + 1, node.end_byte - 1)

    def _miss(self, start: int, end: int) -> None:
        """Count each line as a statement that nothing reaches."""
        self.straight, unread = False, self.text.code[start:end]
        for line, code in enumerate(unread.split(b"\n"), self.text.line(start)):
            if code.strip() and line not in self.unread and not (code.lstrip().startswith(b"#") and code != unread):
                self.statements.append(Statement((line, line), unread=unread))
                self.unread.add(line)
                unread = b""

    def _hook(self, offset: int, code: str) -> None:
        if self._counted:
            self.text.insert(offset, code)

    def _block(self, nodes: Sequence[Node], *, counts_first: bool = True, condition: list[Side] | None = None) -> str:
        """Rewrite a run of statements. Return what its last one leaves, if it does."""
        leaves = ""
        self._depth += 1
        for node in nodes:
            if node.type == "comment":
                if self.text.code[max(node.start_byte - 1, 0) : node.start_byte] not in b"# \t\n;&|()'`":
                    self._miss(node.start_byte, node.end_byte)
            elif node.is_error or (node.is_named and self._depth > _MOST_DEPTH):
                self._miss(node.start_byte, node.end_byte)
            elif node.is_named and node.end_byte > node.start_byte:
                leaves = self._statement(node, counts_first, condition)
                counts_first = True
        self._depth -= 1
        return leaves

    def _count(self, parts: Sequence[Node], span: tuple[int, int] | None) -> str:
        first = parts[0]
        end = max(part.end_byte for part in parts if part is first or not part.type.startswith("heredoc"))
        if first.type in _COMPOUND:
            end = next((child for child in first.children if child.type in _HEADS), first).start_byte + 1
        self.statements.append(Statement((self.text.line(first.start_byte), self.text.line(end - 1)), span))
        return f"{self._number}.{len(self.statements) - 1}"

    def _statement(self, node: Node, counts: bool, condition: list[Side] | None) -> str:
        text, chain = self.text, operands(node)
        if not all(parts for _, parts in chain) or self.commands.program(chain[0][1][0]) in RESERVED:
            self._miss(node.start_byte, node.end_byte)
            return ""
        if counts:
            # `time` and the start of `<<<` are hidden from the parser, and belong to the statement.
            before = text.code[max(node.start_byte - 16, 0) : node.start_byte]
            hidden = re.search(rb"(?:\b(?:time|coproc) +|<<)\Z", before)
            start = node.start_byte - (len(hidden[0]) if hidden else 0)
            self.straight &= not self.statements
            key = self._count(chain[0][1], (start, node.end_byte))
            last = ' "$_"' if re.search(rb"\$\{?_\b", text.head(node)) else ""
            self._hook(start, f"_bg {key}{last} && :{last}; ")
        subscripts = len(self.commands.subscripts)
        onward: list[Side] = []
        documents: _Documents = []
        leaves, outer = "", (self.commands.mark, self.commands.items.deciding)
        for index, (operator, parts) in enumerate(chain):
            if operator and (len(parts) > 1 or text.head(parts[0]) not in (b"true", b":")):
                leaves = self._operand(operator, chain[index - 1][1], parts, documents, onward)
            else:
                leaves = self._parts(parts, documents)
            self.straight &= not leaves and (
                not onward or (self._depth == 1 and (not operator or operator.type == "&&"))
            )
        self.straight &= not (onward and text.code[node.end_byte : node.end_byte + 64].strip().startswith(b"&"))
        while counts and len(self.commands.subscripts) > subscripts:
            self._subscript(self.commands.subscripts.pop(), start)
        self.commands.mark, self.commands.items.deciding = outer
        for side in onward:
            side.end = len(self.statements)
        if condition is not None:
            condition += onward
        elif leaves:
            self._guards[leaves] += onward[:-1]
        return leaves if len(chain) == 1 else ""

    def _subscript(self, node: Node, start: int) -> None:
        """Make a side of each entry that the date or the machine may choose. The statement begins at `start`."""
        name, _, index = self.text.head(node).partition(b"[")
        if choices := self._arrays.choices(name, index):
            key, branch = self._branch(node.start_byte, node.start_byte, "case")
            branch.sides, self.straight = [Side(0, 0, "idle"), *(Side(0, 0) for _ in range(choices))], False
            self._hook(start, f"_bg_entry {key} {name.decode()} && :; ")
            self._hook(node.start_byte + len(name) + 1, f"${{_bg_entries[{key}]:-")
            self._hook(node.end_byte - 1, "}")

    def _operand(
        self,
        operator: Node,
        before: list[Node],
        parts: list[Node],
        documents: _Documents,
        onward: list[Side],
    ) -> str:
        both = operator.type == "&&"
        key, branch = self._branch(before[0].start_byte, operator.start_byte, "true" if both else "false")
        first, assignments = len(self.statements), self.commands.assignments
        statement = self._count(parts, None)
        self._hook(operator.start_byte, f" && _bg_yes || _bg_list {key} {int(not both)} {statement} ")
        leaves = self._parts(parts, documents)
        onward.append(Side(first, len(self.statements), "exit" if leaves == "exit" else "body"))
        branch.sides = [onward[-1], self._past(leaves, assignments)][:: 1 if both else -1]
        return leaves

    def _past(self, leaves: str, assignments: int) -> Side:
        """Return the side that only goes past some code."""
        kind = "guard" if leaves else "body" if assignments < self.commands.assignments else "idle"
        side = Side(len(self.statements), len(self.statements), kind)
        if leaves:
            self._guards[leaves].append(side)
        return side

    def _parts(self, parts: list[Node], documents: _Documents) -> str:
        """Rewrite a pipeline with its redirections."""
        commands, leaves = self.commands, ""
        for index, part in enumerate(parts):
            kind = part.type
            if kind == "command":
                commands.command(part)
                program = commands.program(part)
                leaves = self._leaves.get(program, "") if program != b"exec" or part.child_count > 1 else ""
            elif kind == "heredoc_start":
                documents.append((part, [one for one in parts[max(index - 1, 0) : index + 8] if one.type == "command"]))
            elif kind == "heredoc_body" and documents:
                start, readers = documents.pop(0)
                commands.document(start, part, readers)
            elif kind == "subshell":
                self._block(part.children, counts_first=False)
            elif kind == "compound_statement" and part.children[0].type == "{":
                leaves = self._block(part.children, counts_first=False)
            elif kind in _COMPOUND - {"compound_statement"}:
                self.straight = False
                self._compound(part)
            elif part.is_error:
                self._miss(part.start_byte, part.end_byte)
            else:
                commands.word(part, fills=kind != "compound_statement")
        commands.piped_text(parts)
        return leaves

    @abstractmethod
    def _compound(self, node: Node) -> None:
        """Rewrite an `if`, a `case`, a loop or a function."""

    def _branch(self, start: int, end: int, departure: str) -> tuple[str, Branch]:
        """Add a branch whose condition lies between two offsets. What is read next depends on it."""
        code, items, line = self.text.code[start : min(end, start + 4096)], self.commands.items, self.text.line(start)
        roots = items.roots(code)
        self.branches.append(Branch(line, [], sorted(names_in(code))[:16], items.derived(roots)))
        items.deciding |= roots
        self.commands.mark = self.commands.mark or f"{MARKS}/{self._number}/{line}/{departure}"
        return f"{self._number}.b{len(self.branches) - 1}", self.branches[-1]

    @contextmanager
    def _closing(self, *kinds: str) -> Iterator[None]:
        outer = {kind: self._guards[kind] for kind in kinds}
        self._guards |= {kind: [] for kind in kinds}
        yield
        for side in (side for kind in kinds for side in self._guards[kind]):
            side.end, side.kind = len(self.statements), "guard" if side.kind == "body" else side.kind
        self._guards |= outer
