"""Rewrites `if`, `case`, loops and functions."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from bellglass.subjects.forcing.shell.parsing import descendants, names_in, operands
from bellglass.subjects.forcing.shell.statements import LOOPS, Statements
from bellglass.subjects.forcing.shell.tables import Branch, Side


class Program(Statements):
    """One source, rewritten."""

    def _compound(self, node: Node) -> None:
        outer = self.commands.mark, self.commands.items.deciding
        if any(child.is_error or child.is_missing for child in node.children):
            self._miss(node.start_byte, node.end_byte)
        elif node.type == "if_statement":
            self._if(node)
        elif node.type == "case_statement":
            self._case(node)
        elif body := node.child_by_field_name("body"):
            (self._loop if node.type in LOOPS else self._function)(node, body)
        self.commands.mark, self.commands.items.deciding = outer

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
        keyword = next((child for child in node.children if child.type == "in"), node)
        arms = [child for child in node.children if child.type == "case_item"]
        if word:
            self.commands.word(word, fills=False)
        key, branch = self._branch(node.start_byte, keyword.start_byte, "case")
        probe, patterns, leaving, assignments = list[str](), "", "", self.commands.assignments
        for index, arm in enumerate(arms):
            at = next((at for at, child in enumerate(arm.children) if child.type == ")"), -1)
            close = arm.children[at]
            patterns = text.code[arm.start_byte : close.start_byte].replace(b"\\\n", b"").decode(errors="replace")
            goes_on = text.code.startswith(b";;&", arm.children[-1].start_byte)
            quote = "'" if patterns.partition("\n")[0].count("'") % 2 else '"'
            one_line = patterns.replace("\n", f"{quote}$'\\n'{quote}")
            probe.append(f" {one_line}) _bg_arms+=:{index}: ;;{'&' * goes_on}")
            if self._counted:
                text.replace(arm.start_byte, close.start_byte, f"{'(' * patterns.startswith('(')}*:{index}:*")
            if re.search(r"[$<>]\(|`", patterns):
                self._miss(arm.start_byte, close.start_byte)
            side, leaves = self._body(arm.children[at + 1 :])
            branch.sides.append(side)
            leaving = leaving or leaves
        branch.sides.append(self._past(leaving, assignments))
        if patterns.strip("( ") == "*":
            branch.sides[-1].kind = "never"
        self._hook(node.start_byte, "{ _bg_arms= && _bg_as $_bg_status && :; ")
        self._hook(keyword.end_byte, f"{''.join(probe)} esac; _bg_case {key}; case $_bg_arms in")
        if self._counted:
            text.append(node, "; }")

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
                # A list that is empty gets its stand-in item from the runtime.
                whole = child.type in ("simple_expansion", "expansion") or b"@" in text.head(child)
                self.commands.word(child, fills=bool(variable) and not whole)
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
            self._hook(test.start_byte, "(")
            self._hook(test.end_byte, ") || _bg_enter == 2 && _bg_enter--")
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
            text.append(body, "; }")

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
