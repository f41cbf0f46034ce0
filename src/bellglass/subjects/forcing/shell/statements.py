"""Rewrites statements, so that each reports itself and the runtime decides each branch."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tree_sitter import Node

from bellglass.record.sections.reach import MARKS
from bellglass.subjects.forcing.language import Source
from bellglass.subjects.forcing.shell.commands import RESERVED, Commands
from bellglass.subjects.forcing.shell.parsing import Text, descendants, names_in, operands, parse
from bellglass.subjects.forcing.shell.tables import Branch, Side, Statement

_MOST_DEPTH = 60
_MOST_QUOTED_BYTES = 32 << 20
_HEADS = {"then", "do_group", "in", "compound_statement", "subshell"}
_LOOPS = ("while_statement", "for_statement", "c_style_for_statement")
_COMPOUND = {*_LOOPS, "if_statement", "case_statement", "function_definition", "compound_statement", "subshell"}
_LEAVES = {b"exit": "exit", b"exec": "exit", b"return": "function", b"continue": "loop", b"break": "loop"}


class Statements:
    def __init__(self, source: Source, number: int, *, counted: bool = True) -> None:
        """Code that is not `counted` only gets its stand-ins."""
        self.text = Text(source.text, source.line)
        self.commands = Commands(source, number, self.text, self._nested)
        self.statements: list[Statement] = []
        self.branches: list[Branch] = []
        self.unread: list[int] = []
        """The lines that the grammar could not read."""
        self.straight = True
        self._number, self._counted, self._depth, self._quoted_bytes = number, counted, 0, 0
        self._leaves = dict(_LEAVES)
        self._guards: dict[str, list[Side]] = {"exit": [], "function": [], "loop": []}
        """The sides that last to the end of the script, function or loop."""
        with self._closing(*self._guards):
            self._parse(0, len(self.text.code))

    def _parse(self, start: int, end: int) -> None:
        parsed = parse(self.text.code[start:end], start)
        self._block([parsed.root] if parsed.root.is_error else parsed.root.children)
        for span in parsed.unread:
            self._miss(*span)

    def _nested(self, node: Node, optional: bool) -> None:
        self.straight &= not optional
        if node.type != "raw_string":
            self._block(node.children, counts_first=optional)
        elif self._quoted_bytes > _MOST_QUOTED_BYTES:
            self._miss(node.start_byte, node.end_byte)
        else:
            self._quoted_bytes += node.end_byte
            self._parse(node.start_byte + 1, node.end_byte - 1)

    def _miss(self, start: int, end: int) -> None:
        """Count each line as a statement that nothing reaches."""
        self.straight = False
        for line, code in enumerate(self.text.code[start:end].split(b"\n"), self.text.line(start)):
            if code.strip():
                self.statements.append(Statement((line, line)))
                self.unread.append(line)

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
            # `time` is hidden from the parser, and belongs to the statement.
            timed = re.search(rb"\b(?:time|coproc) +$", text.code[max(node.start_byte - 16, 0) : node.start_byte])
            start = node.start_byte - (len(timed[0]) if timed else 0)
            key = self._count(chain[0][1], (start, node.end_byte))
            last = ' "$_"' if re.search(rb"\$\{?_\b", text[node][:512]) else ""
            self._hook(start, f"_bg {key}{last} && :{last}; ")
        onward: list[Side] = []
        leaves, documents, outer = (
            "",
            list[tuple[Node, list[Node]]](),
            (self.commands.mark, self.commands.items.deciding),
        )
        for index, (operator, parts) in enumerate(chain):
            if operator and text[parts[0]] not in (b"true", b":"):
                leaves = self._operand(operator, chain[index - 1][1], parts, documents, onward)
            else:
                leaves = self._parts(parts, documents)
        self.commands.mark, self.commands.items.deciding = outer
        for side in onward:
            side.end = len(self.statements)
        if condition is not None:
            condition += onward
        elif leaves:
            self._guards[leaves] += onward[:-1]
        return leaves if len(chain) == 1 else ""

    def _operand(
        self,
        operator: Node,
        before: list[Node],
        parts: list[Node],
        documents: list[tuple[Node, list[Node]]],
        onward: list[Side],
    ) -> str:
        both = operator.type == "&&"
        self.straight &= both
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

    def _parts(self, parts: list[Node], documents: list[tuple[Node, list[Node]]]) -> str:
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
            elif kind == "subshell" or (kind == "compound_statement" and part.children[0].type == "{"):
                leaves = (
                    self._block(part.children, counts_first=part.named_child_count > 1)
                    if kind != "subshell"
                    else self._block(part.children, counts_first=False)[:0]
                )
            elif kind in _COMPOUND - {"compound_statement"}:
                self.straight = False
                self._compound(part)
            elif part.is_error:
                self._miss(part.start_byte, part.end_byte)
            else:
                commands.word(part, fills=kind != "compound_statement")
        commands.piped_text(parts)
        return leaves

    def _compound(self, node: Node) -> None:
        outer = self.commands.mark, self.commands.items.deciding
        if any(child.is_error or child.is_missing for child in node.children):
            self._miss(node.start_byte, node.end_byte)
        elif node.type == "if_statement":
            self._if(node)
        elif node.type == "case_statement":
            self._case(node)
        elif body := node.child_by_field_name("body"):
            (self._loop if node.type in _LOOPS else self._function)(node, body)
        self.commands.mark, self.commands.items.deciding = outer

    def _branch(self, start: int, end: int, departure: str) -> tuple[str, Branch]:
        """Add a branch whose condition lies between two offsets. What is read next depends on it."""
        code, items, line = self.text.code[start : min(end, start + 4096)], self.commands.items, self.text.line(start)
        roots = items.roots(code)
        self.branches.append(Branch(line, [], sorted(names_in(code))[:16], items.derived(roots)))
        items.deciding |= roots
        self.commands.mark = self.commands.mark or f"{MARKS}/{self._number}/{line}/{departure}"
        return f"{self._number}.b{len(self.branches) - 1}", self.branches[-1]

    def _condition(self, nodes: Sequence[Node], keyword: Node, hook: str, onward: list[Side]) -> tuple[str, Branch]:
        self._block(nodes, counts_first=False, condition=onward)
        last = next((node for node in reversed(nodes) if node.is_named and node.type != "comment"), keyword)
        start = (operands(last)[-1][1] or [last])[0].start_byte
        key, branch = self._branch(start, keyword.start_byte, "true" if hook == "if" else "loop")
        between = self.text.code[last.end_byte : keyword.start_byte]
        separator = "" if re.search(rb"[;&\n]", between) else "; "
        self._hook(keyword.start_byte, f"{separator}_bg_{hook} {key}; ")
        return key, branch

    def _if(self, node: Node) -> None:
        clauses = [node, *(child for child in node.children if child.type == "elif_clause")]
        otherwise = next((child for child in node.children if child.type == "else_clause"), None)
        onward: list[Side] = []
        leaving: set[str] = set()
        for clause in clauses:
            children = [child for child in clause.children if not child.type.endswith("_clause")]
            at = next((at for at, child in enumerate(children) if child.type == "then"), 0)
            if not at:
                return self._miss(clause.start_byte, node.end_byte)
            _, branch = self._condition(children[1:at], children[at], "if", onward)
            assignments = self.commands.assignments
            body, leaves = self._body(children[at + 1 :])
            leaving.add(leaves)
            other = self._past(leaves, assignments)
            if clause is not clauses[-1] or otherwise:
                other.kind = "body"
                onward.append(other)
            branch.sides = [body, other]
        if otherwise:
            last, leaves = self._body(otherwise.children)
            onward[-1].kind = last.kind
            leaving.add(leaves)
            if leaves:
                self._guards[leaves].append(body)
        for side in onward:
            side.end = len(self.statements)
        for leaves in leaving - {""}:
            self._guards[leaves] += onward
        return None

    def _body(self, nodes: Sequence[Node]) -> tuple[Side, str]:
        first = len(self.statements)
        leaves = self._block(nodes)
        return Side(first, len(self.statements), "exit" if leaves == "exit" else "body"), leaves

    def _case(self, node: Node) -> None:
        """A first `case` only finds the arms that match. A second runs those, or the one that is forced."""
        text, word = self.text, node.child_by_field_name("value")
        keyword = next(child for child in node.children if child.type == "in")
        arms = [child for child in node.children if child.type == "case_item"]
        if word:
            self.commands.word(word, fills=False)
        key, branch = self._branch(node.start_byte, keyword.start_byte, "case")
        probe, leaving, assignments = "", "", self.commands.assignments
        for index, arm in enumerate(arms):
            at = next((at for at, child in enumerate(arm.children) if child.type == ")"), -1)
            close = arm.children[at]
            patterns = text.code[arm.start_byte : close.start_byte].replace(b"\\\n", b"").decode(errors="replace")
            goes_on = text.code.startswith(b";;&", arm.children[-1].start_byte)
            probe += f" {patterns}) _bg_arms+=:{index}: ;;{'&' * goes_on}"
            if self._counted:
                text.replace(arm.start_byte, close.start_byte, f"{'(' * patterns.startswith('(')}*:{index}:*")
            if re.search(r"\$\(|`", patterns):
                self._miss(arm.start_byte, close.start_byte)
            side, leaves = self._body(arm.children[at + 1 :])
            branch.sides.append(side)
            leaving = leaving or leaves
        branch.sides.append(self._past(leaving, assignments))
        if probe.rpartition(";;")[0].rpartition(";;")[2].startswith(" *)"):
            branch.sides[-1].kind = "never"
        self._hook(node.start_byte, "{ _bg_arms= && _bg_as $_bg_status && :; ")
        self._hook(keyword.end_byte, f"{probe} esac; _bg_case {key}; case $_bg_arms in")
        if self._counted:
            text.replace(node.end_byte - 4, node.end_byte, "esac; }")

    def _loop(self, node: Node, body: Node) -> None:
        text, items, head = self.text, self.commands.items, node.children[: node.children.index(body)]
        onward: list[Side] = []
        variable, names = node.child_by_field_name("variable"), list[str]()
        if node.type == "while_statement":
            key, branch = self._condition(head[1:], body, head[0].type, onward)
            reads = (one for part in head for one in descendants(part) if self.commands.program(one) == b"read")
            names = [name for one in reads for name in self.commands.read_into(one)]
        else:
            for child in head:
                self.commands.word(
                    child,
                    fills=child.type not in ("simple_expansion", "expansion")
                    and b"@" not in text[child]
                    and bool(variable),
                )
            key, branch = self._branch(node.start_byte, node.start_byte, "loop")
        own = text[variable].decode(errors="replace") if variable else ""
        if variable and head[0].type == "for":
            values = node.children_by_field_name("value")
            listed = text.code[variable.end_byte : body.start_byte] if values else b"$(arguments)"
            names = [own] if items.gathers(listed) or "@" in names_in(listed) else []
            items.assign(own, listed)
            end = (values or [child for child in head if child.type == "in"] or [variable])[-1].end_byte
            every = ' in "$@"' if end == variable.end_byte else ""
            if self._counted:
                text.insert(end, f"{every} ${{_bg_extra[{key}]-}}{';' * (text.code[end : body.start_byte] == b' ')}")
        elif node.type == "c_style_for_statement" and (test := node.child_by_field_name("condition")):
            self._hook(test.start_byte, "_bg_enter || (")
            self._hook(test.end_byte, ")")
        self._hook(node.start_byte, f"{{ _bg_loop {key} {head[0].type if variable else 'count'} && :; ")
        self._hook(
            body.start_byte + (2 if body.type == "do_group" else 1),
            f" _bg_turn {key} {own or '-'} {' '.join(names)} || break;",
        )
        with items.scope(names), self._closing("loop"):
            branch.sides = [self._body(body.children)[0], Side(0, 0, "idle")]
        branch.sides[0].kind, branch.items = "body", ()
        for side in onward:
            side.end = len(self.statements)
        if self._counted:
            text.replace(body.end_byte - 1, body.end_byte, text[body][-1:].decode(errors="replace") + "; }")

    def _function(self, node: Node, body: Node) -> None:
        name = self.text[node.child_by_field_name("name") or node]
        _, branch = self._branch(node.start_byte, node.start_byte, "call")
        branch.function = name.decode(errors="replace")
        with self.commands.items.scope(["@"]), self._closing("function", "exit"):
            if body.children and body.children[0].type in ("{", "("):
                side, leaves = self._body(body.children)
            else:
                side, leaves = Side(len(self.statements), len(self.statements)), self._parts([body], [])
        branch.sides = [side]
        if leaves == "exit":
            self._leaves[name] = leaves

    @contextmanager
    def _closing(self, *kinds: str) -> Iterator[None]:
        outer = {kind: self._guards[kind] for kind in kinds}
        self._guards |= {kind: [] for kind in kinds}
        yield
        for side in (side for kind in kinds for side in self._guards[kind]):
            side.end = len(self.statements)
        self._guards |= outer
