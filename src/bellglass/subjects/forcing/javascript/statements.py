"""Rewrites statements, so that each reports itself, may fail alone, and can be steered to."""

import re
from collections.abc import Callable, Iterable, Sequence

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.expressions import attempted, condition, takes_item
from bellglass.subjects.forcing.javascript.hidden import note_triggers
from bellglass.subjects.forcing.javascript.writer import SCOPE, UnparsedError, Writer, bound, check, child, has, parts

_END = 1 << 30
_TYPES = "interface_declaration type_alias_declaration ambient_declaration function_signature empty_statement"
_LOOPS = ("for_statement", "for_in_statement", "while_statement", "do_statement")
_NO_CODE = re.compile(r"\s*+(?://|/?\*|[\s)\]},;.]*$)")


def block(writer: Writer, nodes: Iterable[Node], taken: Sequence[str] = ()) -> str:
    """Rewrite a list of statements. Its names are declared first, so that each statement can lie in a `try`."""
    return scoped(writer, lambda: sequence(writer, nodes), taken)


def scoped(writer: Writer, write: Callable[[], str], taken: Sequence[str] = ()) -> str:
    outer = writer.declared, writer.hoisted
    writer.declared, writer.hoisted = {}, {}
    try:
        text = write()
        return declarations(writer, taken) + text
    finally:
        writer.declared, writer.hoisted = outer


def declarations(writer: Writer, taken: Sequence[str] = ()) -> str:
    names = sorted(writer.declared.keys() - writer.hoisted.keys() - set(taken))
    return (f"let {','.join(names)};" if names else "") + "".join(writer.hoisted.values())


def sequence(writer: Writer, nodes: Iterable[Node], row: int | None = None) -> str:
    """Rewrite each on the line where it was."""
    texts = []
    for node in nodes:
        if row is None:
            row = node.prev_sibling.end_point[0] if node.prev_sibling else node.start_point[0]
        texts.append("\n" * (node.start_point[0] - row) + _statement(writer, node))
        row += texts[-1].count("\n")
    return "".join(texts)


def _statement(writer: Writer, node: Node) -> str:
    sizes = len(writer.points), len(writer.statements), len(writer.functions), len(writer.lost)
    used, writer.used = writer.used, set()
    try:
        return writer.write(node)
    except (UnparsedError, RecursionError, IndexError, ValueError):  # a broken node has too few or too many parts
        del writer.points[sizes[0] :], writer.statements[sizes[1] :], writer.functions[sizes[2] :]
        del writer.lost[sizes[3] :]
        lines = enumerate(writer.text(node).split("\n"), writer.line(node))
        writer.lost += (number for number, line in lines if not _NO_CODE.match(line))
        return ""
    finally:
        used |= writer.used
        writer.used = used


def guarded(writer: Writer, node: Node, write: Callable[[int], str], body: Node | None = None) -> str:
    """Count a statement, and let the runtime decide what becomes of its failure."""
    point = writer.count(node, body)
    with writer.inside(statement=point):
        text = write(point)
    if body is None:
        writer.depend(point, writer.place.control.union(writer.used))
    return f"try{{$$frame.at({point});{text}}}catch($$error){{$$frame.failed({point},$$error,{SCOPE})}}"


def _body(writer: Writer, node: Node) -> str:
    if node.type == "statement_block":
        return _block(writer, node)
    return f"{{{block(writer, [node])}}}"


def _block(writer: Writer, node: Node) -> str:
    return f"{{{block(writer, node.named_children)}}}"


def _expression(writer: Writer, node: Node) -> str:
    inner = parts(node)[0]
    if inner.type == "internal_module":
        return writer.write(inner)
    if inner.type == "string" and writer.text(inner)[1:5] == "use ":
        return ""
    check(node)
    return guarded(writer, node, lambda _: f"({writer.write(inner)})")


def _declaration(writer: Writer, node: Node) -> str:
    check(node)
    return "".join(_declarator(writer, one, node.type == "variable_declaration") for one in parts(node))


def _declarator(writer: Writer, node: Node, is_var: bool) -> str:
    check(node)
    pattern, value = child(node, "name"), node.child_by_field_name("value")
    names = bound(writer, pattern)
    new = [name for name in names if name not in writer.declared]
    head = f"var {','.join(new)};" if is_var and new else ""
    if not is_var:
        writer.declared |= dict.fromkeys(names)
    if value is None:
        return head
    note_triggers(writer, names, value)

    def assign(point: int) -> str:
        text, items = writer.tracked(value)
        writer.points[point].binds = tuple(names)
        if takes_item(writer, value):
            writer.add_items(names)
        else:
            writer.derive(names, items)
        return f"({writer.write(pattern)}={text})"

    return head + guarded(writer, node, assign)


def _skips_to(writer: Writer, node: Node | None) -> int:
    """Return the offset up to which code is skipped once this has run."""
    while node and node.type in ("statement_block", "else_clause"):
        node = next(reversed(parts(node)), None)
    if node is None:
        return 0
    if node.type in ("break_statement", "continue_statement"):
        return writer.place.break_to if node.type == "break_statement" else writer.place.continue_to
    exits = writer.data.startswith(b"process.exit(", node.start_byte)
    return _END if exits or node.type in ("return_statement", "throw_statement") else 0


def _if(writer: Writer, node: Node) -> str:
    check(node)
    then, otherwise = child(node, "consequence"), node.child_by_field_name("alternative")

    def write(_: int) -> str:
        guard, test = condition(writer, node, child(node, "condition"), "if")
        writer.points[guard].until = _skips_to(writer, otherwise), _skips_to(writer, then)
        writer.points[guard].wanted = (1, 0)
        with writer.side(guard, 1):
            text = f"if({test}){_body(writer, then)}"
        with writer.side(guard, 0):
            return f"{text}else{_body(writer, parts(otherwise)[0])}" if otherwise else text

    return guarded(writer, node, write, then)


def _loop(writer: Writer, node: Node, labels: str = "") -> str:
    check(node)
    body = child(node, "body")

    def write(point: int) -> str:
        origins = dict(writer.origins)
        with writer.inside(break_to=node.end_byte, continue_to=node.end_byte):
            guard, head = (_each if node.type == "for_in_statement" else _while)(writer, node)
            with writer.side(guard, 1):
                text = (
                    f"{{if($$frame.turn({point},{int(node.type == 'for_in_statement')}))break;{_body(writer, body)}}}"
                )
        writer.origins = origins
        return labels + (f"do{text}{head}" if node.type == "do_statement" else head + text)

    return guarded(writer, node, write, body)


def _each(writer: Writer, node: Node) -> tuple[int, str]:
    left, over = child(node, "left"), writer.text(child(node, "operator"))
    values, items = attempted(writer, child(node, "right"))
    guard = writer.point(node, "loop")
    writer.add_items(bound(writer, left), items)
    kind = {"": "", "var": "var"}.get(writer.text(node.child_by_field_name("kind")), "let")
    writer.pauses += has(node, "await")
    head = f"for{' await' * has(node, 'await')}({kind} {writer.write(left)} {over} "
    return guard, f"{head}$$frame.{'keys' if over == 'in' else 'values'}({guard},({values})))"


def _while(writer: Writer, node: Node) -> tuple[int, str]:
    first, start = node.child_by_field_name("initializer"), ""
    if first and first.type.endswith("declaration"):
        start = f"{'var' if first.type == 'variable_declaration' else 'let'} {','.join(map(writer.copy, parts(first)))}"
        writer.add_items(name for one in parts(first) for name in bound(writer, child(one, "name")))
    elif first and first.type != "empty_statement":
        start = writer.write(parts(first)[0] if first.type == "expression_statement" else first)
    test = node.child_by_field_name("condition")
    if test and test.type != "empty_statement":
        guard, text = condition(writer, node, parts(test)[0] if test.type == "expression_statement" else test, "loop")
    else:
        guard, text = writer.point(node, "loop"), ""
    if node.type != "for_statement":
        return guard, f"while({text})"
    with writer.inside(steered=False):
        return guard, f"for({start};{text};{writer.write(node.child_by_field_name('increment'))})"


def _labeled(writer: Writer, node: Node) -> str:
    labels = ""
    while node.type == "labeled_statement":
        check(node)
        labels, node = f"{labels}{writer.text(child(node, 'label'))}:", child(node, "body")
    return _loop(writer, node, labels) if node.type in _LOOPS else labels + _body(writer, node)


def _switch(writer: Writer, node: Node) -> str:
    check(node)
    body = child(node, "body")
    check(body)

    def write(_: int) -> str:
        value, items = attempted(writer, child(node, "value"))
        guard, texts = writer.point(node, "case"), []
        writer.depend(guard, items)
        for side, case in enumerate(parts(body)):
            check(case)
            label = case.child_by_field_name("value")
            texts.append(f"case $$frame.option({guard},{side},({writer.write(label)})):" if label else "default:")
            with writer.side(guard, side, break_to=node.end_byte):
                # A function of one case is not in scope where the switch begins.
                outer, writer.hoisted = writer.hoisted, {}
                text = sequence(writer, case.children_by_field_name("body"))
                texts += *writer.hoisted.values(), text
                writer.hoisted = outer
        return f"switch($$frame.choose({guard},{value},{SCOPE})){{{''.join(texts)}}}"

    return guarded(writer, node, lambda point: scoped(writer, lambda: write(point)), body)


def _try(writer: Writer, node: Node) -> str:
    check(node)
    body = child(node, "body")
    handler, final = node.child_by_field_name("handler"), node.child_by_field_name("finalizer")

    def write(_: int) -> str:
        if handler is None:
            text = f"try{_block(writer, body)}"
        else:
            check(handler)
            guard = writer.point(handler, "handler")
            with writer.side(guard, 0, caught=True):
                attempt, items = writer.tracked(body)
            writer.depend(guard, items)
            parameter = handler.child_by_field_name("parameter")
            # Only beside a real parameter may the handler declare a `var` of the same name.
            name = writer.text(parameter) if parameter and parameter.type == "identifier" else "$$caught"
            binding = f"let {writer.write(parameter)}={name};" if parameter and name == "$$caught" else ""
            with writer.side(guard, 1):
                text = f"try{{{attempt}$$frame.raise({guard},{SCOPE})}}catch({name}){{$$frame.caught({name});{binding}"
                text += f"{_block(writer, child(handler, 'body'))}}}"
        return f"{text}finally{_block(writer, child(final, 'body')) if final else '{}'}"

    return guarded(writer, node, write, body)


def _jump(writer: Writer, node: Node) -> str:
    check(node)

    def write(point: int) -> str:
        writer.points[point].until = (_skips_to(writer, node),)
        if node.type != "return_statement":
            label = writer.text(node.child_by_field_name("label"))
            if not label and not writer.points[point].until[0]:  # a fragment of a loop
                return ""
            return f"if($$frame.jump({point},{SCOPE})){node.type.removesuffix('_statement')} {label}"
        value = "".join(map(writer.write, parts(node))) or "void 0"
        return f"const $$value=({value});if($$frame.jump({point},{SCOPE}))return $$frame.result($$value)"

    return guarded(writer, node, write)


def _throw(writer: Writer, node: Node) -> str:
    check(node)
    return guarded(writer, node, lambda _: f"throw $$frame.thrown(({writer.write(parts(node)[0])}))")


def _with(writer: Writer, node: Node) -> str:
    body = child(node, "body")
    return guarded(writer, node, lambda _: f"with{writer.write(child(node, 'object'))}{_body(writer, body)}", body)


RULES: dict[str, Callable[[Writer, Node], str]] = {
    **dict.fromkeys(_TYPES.split(), lambda writer, node: ""),
    "statement_block": _block,
    "expression_statement": _expression,
    **dict.fromkeys(("lexical_declaration", "variable_declaration", "using_declaration"), _declaration),
    "if_statement": _if,
    **dict.fromkeys(_LOOPS, _loop),
    "labeled_statement": _labeled,
    "switch_statement": _switch,
    "try_statement": _try,
    **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), _jump),
    "throw_statement": _throw,
    "with_statement": _with,
    "debugger_statement": lambda writer, node: guarded(writer, node, lambda _: ""),
}
