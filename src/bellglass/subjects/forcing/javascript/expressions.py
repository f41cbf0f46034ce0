"""Rewrites expressions: conditions can be steered, a missing value costs no more than itself, and types and JSX go."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.hidden import embed, is_trigger, may_evaluate
from bellglass.subjects.forcing.javascript.writer import (
    SCOPE,
    UnparsedError,
    Writer,
    bound,
    check,
    child,
    has,
    parts,
    quote,
)

WORKSPACE = re.compile(r"""["'`][./~]*["'`]$|(?:process\.cwd|path\.resolve)\((?:["']\.["'])?\)$""")
"""A default that we never choose: with it, a function that cleans a folder would clean the workspace."""
_PLAIN = {"number", "true", "false", "null", "undefined"}
_CHAIN = {"member_expression", "subscript_expression", "call_expression", "non_null_expression"}
_LONGEST_CHAIN = 24
_CALLS = ("call_expression", "new_expression", "await_expression")
_HOLDERS = {"arguments", "pair", "array", "template_substitution", "binary_expression", "spread_element"}
_VARIABLE = re.compile(r"(?!undefined$)[A-Za-z_$][\w$]*(?:\.[\w$]+|\[\d+\]){0,4}")
_EVALUATES = re.compile(r"(?:global(?:This)?\.)?eval|\(0, ?eval\)|Function|(?:vm\.)?(?:runIn\w+Context|Script)")
_TAKES_ITEM = re.compile(r"\.(?:pop|shift|read|readSync|next|exec)$")
_LOOKS_UP = re.compile("exists|stat|access", re.IGNORECASE)
_TABLES = ("identifier", "array", "object", "parenthesized_expression")
_MOST_ENTRIES = 12


def condition(writer: Writer, node: Node, test: Node, kind: str) -> tuple[int, str]:
    """Add a guard whose side 1 is taken when `test` holds. Return it, and the test rewritten."""
    text, items = attempted(writer, test)
    guard = writer.point(node, kind, operands=tuple(dict.fromkeys(_operands(writer, test, 6))))
    writer.depend(guard, items)
    if items:  # `names[i]` is an item too, though `i` is a plain number
        indexes = set(re.findall(r"\[(\w+)\]", text[:2000]))
        writer.points[guard].binds = tuple(sorted(indexes & items))
    return guard, f"$$frame.test({guard},$$frame.uses(),({text}),{SCOPE})"


def attempted(writer: Writer, node: Node) -> tuple[str, frozenset[str]]:
    """Rewrite an expression so that, on a forced path, a call in it that fails gives a stand-in."""
    pauses, calls = writer.pauses, writer.calls
    text, items = writer.tracked(node)
    if writer.calls == calls:
        return text, items
    if writer.pauses == pauses:
        return f"$$frame.attempt(()=>({text}))", items
    if writer.place.yields:
        return text, items
    return f"(await $$frame.attemptLater(async()=>[({text})]))[0]", items


def _is_comparison(writer: Writer, node: Node) -> bool:
    return writer.text(node.child_by_field_name("operator")) not in ("", "&&", "||", "??")


def takes_item(writer: Writer, value: Node) -> bool:
    """Say whether it takes the next item of something, in a loop."""
    callee = value.child_by_field_name("function")
    return bool(writer.place.continue_to and callee and _TAKES_ITEM.search(writer.text(callee)[-12:]))


def _operands(writer: Writer, node: Node, depth: int) -> Iterator[str]:
    if node.type in ("identifier", "member_expression", "subscript_expression"):
        if node.end_byte - node.start_byte < 100 and _VARIABLE.fullmatch(text := writer.text(node)):
            yield text.removesuffix(".length")
    elif depth and node.type == "call_expression":  # `folder.includes("tmp")`, `isSafe(folder)`
        callee, arguments = child(node, "function"), parts(child(node, "arguments"))
        if len(arguments) == 1 and not _LOOKS_UP.search(writer.text(callee)[-20:]):
            for one in filter(None, (callee.child_by_field_name("object"), arguments[0])):
                yield from _operands(writer, one, depth - 1)
    elif depth and node.type in ("parenthesized_expression", "unary_expression", "binary_expression"):
        for one in parts(node)[: 1 if _is_comparison(writer, node) else 2]:
            yield from _operands(writer, one, depth - 1)


def _is_worth_taking(writer: Writer, node: Node) -> bool:
    short = writer.text(node) if node.end_byte - node.start_byte < 30 else "long"
    return node.type not in _PLAIN and short not in ("[]", "{}") and not WORKSPACE.match(short)


def optional(writer: Writer, node: Node) -> str:
    """Count a call that may be skipped where nothing can steer, as in a default, so that it is not missed unseen."""
    pauses, text = writer.pauses, writer.write(node)
    if node.type != "call_expression" or writer.pauses != pauses:
        return text
    return f"$$module.field({writer.count(node)},()=>({text}))"


def _default(writer: Writer, node: Node) -> str:
    return writer.copy(node, {child(node, "right"): lambda value: optional(writer, value)})


def _ternary(writer: Writer, node: Node) -> str:
    if not writer.place.steered:
        arms = (child(node, "consequence"), child(node, "alternative"))
        return writer.copy(node, dict.fromkeys(arms, lambda arm: optional(writer, arm)))
    check(node)
    guard, test = condition(writer, node, child(node, "condition"), "if")
    arms, texts = (child(node, "alternative"), child(node, "consequence")), {}
    writer.points[guard].wanted = tuple(side for side in (1, 0) if _is_worth_taking(writer, arms[side]))
    for side in (1, 0):
        with writer.side(guard, side):
            texts[side] = writer.write(arms[side])
    return f"{test}?{texts[1]}:{texts[0]}"


def _binary(writer: Writer, node: Node) -> str:
    operator, right = writer.text(node.child_by_field_name("operator")), child(node, "right")
    if operator not in ("&&", "||", "??") or not _is_worth_taking(writer, right):
        return writer.copy(node)
    if not writer.place.steered:
        return writer.copy(node, {right: lambda _: optional(writer, right)})
    check(node)
    guard, test = condition(writer, node, child(node, "left"), operator)
    side = int(operator == "&&")
    writer.points[guard].wanted = (side,)
    with writer.side(guard, side):
        if not writer.points[guard].items or operator == "??":
            return f"{test}{operator}{writer.write(right)}"
        # In `isPdf(name) && armed`, only the second half may be forced on real items.
        second, rest = condition(writer, right, right, "if")
        writer.points[second].wanted = () if writer.points[second].items else (side,)
        return f"{test}{operator}{rest}"


def _assignment(writer: Writer, node: Node) -> str:
    left, right = child(node, "left"), child(node, "right")
    operator = writer.text(node.child_by_field_name("operator"))
    if operator in ("&&=", "||=", "??=") and writer.place.steered and _VARIABLE.fullmatch(name := writer.text(left)):
        guard, test = condition(writer, node, left, operator[:2])
        side = int(operator == "&&=")
        writer.points[guard].wanted = (side,) if _is_worth_taking(writer, right) else ()
        with writer.side(guard, side):
            return f"({test}{operator[:2]}({name}={writer.write(right)}))"
    value, items = writer.tracked(right)
    if takes_item(writer, right):
        writer.add_items(bound(writer, left))
    elif items and not operator:
        writer.derive(bound(writer, left), items)
    return writer.copy(node, {right: lambda _: value})


def _skips(node: Node) -> bool:
    return any(one.type in ("optional_chain", "?.") for one in node.children)


def _leads_to_call(node: Node) -> bool:
    for _ in range(_LONGEST_CHAIN):
        outer = node.parent
        if outer is None or outer.type not in _CHAIN or outer.start_byte != node.start_byte:
            return False
        if outer.type == "call_expression":
            return True
        node = outer
    return False


def _present(writer: Writer, node: Node, value: Node, key: str = "") -> str:
    """Let the runtime go on past a `?.` that would skip a call and its arguments."""
    text = f"$$frame.present({writer.place.statement},{writer.write(value)}{key and f',{quote(key)}'})"
    text += key and f".{key}"
    return writer.copy(node, {node.children[0]: lambda _: text})


def _is_optional(node: Node | None) -> bool:
    """Say whether a chain has a `?.`, which must go on skipping the rest of it."""
    for _ in range(_LONGEST_CHAIN):
        if node is None or node.type not in _CHAIN:
            return False
        if _skips(node):
            return True
        node = node.child(0)
    return True


def _member(writer: Writer, node: Node) -> str:
    owner = child(node, "object")
    if _skips(node) and _leads_to_call(node):
        return _present(writer, node, owner)
    if owner.type in ("this", "super", "import", "meta_property") or _is_optional(node):
        return writer.copy(node)
    index = node.child_by_field_name("index")
    if index and writer.place.steered and owner.type in _TABLES and is_trigger(writer, index):
        guard = writer.point(node, "case", wanted=tuple(range(_MOST_ENTRIES)))
        return writer.copy(node, {owner: lambda _: f"$$frame.table({guard},{writer.write(owner)})"})
    return _watched(writer, node, writer.copy(node, {owner: lambda _: f"$$frame.some({writer.write(owner)})"}))


def _watched(writer: Writer, node: Node, text: str) -> str:
    return f"$$module.evaluator({text})" if may_evaluate(writer, node) else text


def _call(writer: Writer, node: Node) -> str:
    callee = child(node, "constructor" if node.type == "new_expression" else "function")
    writer.calls += 1
    if callee.type == "import":
        return f"$$module.load{writer.write(child(node, 'arguments'))}"
    if callee.end_byte - callee.start_byte < 30 and _EVALUATES.fullmatch(writer.text(callee)):
        computed = embed(writer, node, last=writer.text(callee) == "Function")
        if computed and (listed := computed.parent) and listed.type == "arguments":
            handed = {computed: lambda one: f"$$module.evaluates({writer.write(one)})"}
            return writer.copy(node, {listed: lambda one: writer.copy(one, handed)})
    if _skips(node) and callee.type == "identifier":
        return _present(writer, node, callee)
    if _skips(node) and callee.type == "member_expression" and not _is_optional(callee):
        owner, key = child(callee, "object"), writer.text(child(callee, "property"))
        if owner.type != "super" and not key.startswith("#"):
            return _present(writer, node, owner, key)
    if node.type == "new_expression":
        return writer.copy(node, {callee: lambda _: f"({writer.write(callee)})"})
    return writer.copy(node)


def _holder(writer: Writer, node: Node) -> str:
    """Let each call among its parts fail by itself."""
    calls = (one for one in node.named_children if one.type in _CALLS)
    return writer.copy(node, dict.fromkeys(calls, lambda call: attempted(writer, call)[0]))


def _operation(writer: Writer, node: Node) -> str:
    return (_holder if writer.text(node.child_by_field_name("operator")) == "+" else _binary)(writer, node)


def _await(writer: Writer, node: Node) -> str:
    check(node)
    writer.pauses += 1
    return f"await $$frame.wait({writer.write(parts(node)[0])})"


def _unary(writer: Writer, node: Node) -> str:
    """The parser may have been shown `void` for an `await`."""
    return _await(writer, node) if writer.data.startswith(b"await", node.start_byte) else writer.copy(node)


def _yield(writer: Writer, node: Node) -> str:
    if not writer.place.yields:  # a fragment of a generator
        return f"[{''.join(map(writer.write, parts(node)))}]"
    writer.pauses += 1
    check(node)
    # The grammar lets its value begin on the next line, which Node does not.
    return f"yield{'*' * has(node, '*')}{''.join(f'({writer.write(one)})' for one in parts(node))}"


def _name(writer: Writer, node: Node) -> str:
    writer.names.add(name := writer.text(node))
    writer.used.update(writer.origins.get(name, ()))
    return _watched(writer, node, name)


def _untyped(writer: Writer, node: Node) -> str:
    return writer.write(parts(node)[-1 if node.type == "type_assertion" else 0])


def _meta(writer: Writer, node: Node) -> str:
    return "$$module.meta" if writer.text(node).startswith("import") else writer.text(node)


def _jsx(writer: Writer, node: Node) -> str:
    """Keep the expressions of an element. Nothing draws it, and its components are called like other functions."""
    values, waiting = [], [node]
    while waiting:
        one = waiting.pop()
        if one.type == "jsx_expression":
            inner = [part for part in parts(one) if not part.is_error]
            values += [writer.write(parts(part)[0] if part.type == "spread_element" else part) for part in inner]
        else:
            waiting += reversed(one.named_children)
    return f"$$frame.element({','.join(values)})"


def _literal(writer: Writer, node: Node) -> str:
    if node.has_error:
        raise UnparsedError
    return writer.text(node)


RULES = {
    **dict.fromkeys(_HOLDERS, _holder),
    "binary_expression": _operation,
    "ternary_expression": _ternary,
    **dict.fromkeys(("assignment_expression", "augmented_assignment_expression"), _assignment),
    **dict.fromkeys(("member_expression", "subscript_expression"), _member),
    **dict.fromkeys(("call_expression", "new_expression"), _call),
    **dict.fromkeys(("assignment_pattern", "object_assignment_pattern"), _default),
    "await_expression": _await,
    "unary_expression": _unary,
    "yield_expression": _yield,
    **dict.fromkeys(("identifier", "shorthand_property_identifier"), _name),
    **dict.fromkeys(("as_expression", "satisfies_expression", "non_null_expression", "type_assertion"), _untyped),
    "meta_property": _meta,
    **dict.fromkeys(("jsx_element", "jsx_self_closing_element"), _jsx),
    **dict.fromkeys(("string", "regex"), _literal),
}
