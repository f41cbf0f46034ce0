"""Rewrites functions and classes, so that the runtime learns of each one and can call it."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.expressions import WORKSPACE, optional
from bellglass.subjects.forcing.javascript.statements import block, guarded
from bellglass.subjects.forcing.javascript.writer import (
    SCOPE,
    Function,
    Place,
    Writer,
    bound,
    check,
    child,
    has,
    parts,
    quote,
)

_EACH = re.compile(rb"\.(?:forEach|map|flatMap)\(\s*$")
_SELECTS = re.compile(rb"\.(?:filter|find|findLast)\(\s*$")
_STRICT = re.compile(rb"""["']use strict["']""")
_FIELDS = ("field_definition", "public_field_definition")


def directive(writer: Writer, body: Node) -> str:
    first = next(iter(parts(body)), None)
    return '"use strict";' if first and _STRICT.match(writer.data, first.start_byte) else ""


def _function(writer: Writer, node: Node, *, constructs: bool = False) -> tuple[int, str, str, str]:
    """Return its number, `async` if it needs that, its parameters and its body."""
    check(node)
    listed = node.child_by_field_name("parameters")
    if listed:
        check(listed)
    given = parts(listed) if listed else [child(node, "parameter")]
    given = [one for one in given if writer.text(one.child_by_field_name("pattern")) != "this"]
    names = list(dict.fromkeys(name for one in given for name in bound(writer, one)))
    before = writer.data[max(0, node.start_byte - 40) : node.start_byte]
    roles = bool(_EACH.search(before)), bool(_SELECTS.search(before))
    number = len(writer.functions)
    defaults = [_defaults(writer, one) for one in given]
    writer.functions.append(
        Function(writer.line(node), writer.place.statement, defaults, *roles, constructs=constructs)
    )
    outer = writer.place, writer.origins, writer.pauses, writer.used
    try:
        with writer.inside(owner=number, guard=None, steered=False):
            parameters = ",".join(_parameter(writer, one) for one in given)
        writer.place, writer.origins, writer.pauses = Place(number, yields=has(node, "*")), dict(writer.origins), 0
        # In `stat(name, info => ...)`, a test of `info` is a test of `name`.
        writer.add_items(names, frozenset(writer.used))
        writer.used = set()
        body = child(node, "body")
        if body.type == "statement_block":
            head, text = directive(writer, body), block(writer, body.named_children, names)
        else:
            head, text = "", guarded(writer, body, lambda _: f"return $$frame.result(({writer.write(body)}))")
        # An example often awaits in a function that it forgot to make async.
        waits = has(node, "async") or (writer.pauses and not has(node, "*") and not constructs)
    finally:
        writer.place, writer.origins, writer.pauses, writer.used = outer
    this = "this" if node.type != "arrow_function" and not constructs else "void 0"
    head += f"const $$frame=$$module.enter({number},{this},[{','.join(names)}]);"
    head += f"if($$frame.given)[{','.join(names)}]=$$frame.given;" if names else ""
    if constructs:
        fields = "".join(f"this.{name}={name};" for name in _properties(writer, given))
        first, call, after = text.partition(";(super(")
        if fields and call:
            text = f"{first};(()=>{{{fields}}})(super({after}"
        else:
            head += fields
    return number, "async " if waits else "", f"({parameters})", f"{{{head}{text}/*{number}*/}}"


def _properties(writer: Writer, parameters: list[Node]) -> Iterator[str]:
    for one in parameters:
        if has(one, "readonly") or any(part.type.endswith("_modifier") for part in one.children):
            yield from bound(writer, one)


def _parameter(writer: Writer, node: Node) -> str:
    if node.type not in ("required_parameter", "optional_parameter"):
        return writer.write(node)
    check(node)
    value = node.child_by_field_name("value")
    return writer.write(child(node, "pattern")) + (f"={optional(writer, value)}" if value else "")


def _defaults(writer: Writer, node: Node) -> int | list[str]:
    pattern = node.child_by_field_name("pattern") or node.child_by_field_name("left") or node
    if pattern.type == "object_pattern":
        keys = (one for one in parts(pattern) if one.type == "object_assignment_pattern" and _defaults(writer, one))
        return [writer.text(child(one, "left")) for one in keys]
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    text = writer.text(value)
    return int(text not in ("", "{}", "[]", "null", "undefined") and not WORKSPACE.match(text))


def _expression(writer: Writer, node: Node) -> str:
    number, waits, parameters, body = _function(writer, node)
    name = writer.text(node.child_by_field_name("name"))
    text = f"{waits}function{'*' * has(node, '*')} {name}{parameters}{body}"
    if node.type == "arrow_function":
        text = f"{waits}{parameters}=>{body}"
    if not name and node.parent and node.parent.type == "variable_declarator":  # It takes the variable's name.
        key = quote(writer.text(node.parent.child(0)))
        text = f"{{[{key}]:{text}}}[{key}]"
    return f"$$frame.made({number},{text})"


def _declaration(writer: Writer, node: Node) -> str:
    name = writer.text(child(node, "name"))
    if name in writer.hoisted and not writer.source.place:  # A page shows the wrong way, and then the right one.
        return f"{name}={_expression(writer, node)};"
    number, waits, parameters, body = _function(writer, node)
    writer.hoisted[name] = f"$$frame.made({number},{name});"
    return f"{waits}function{'*' * has(node, '*')} {name}{parameters}{body}"


def _key(writer: Writer, node: Node) -> str:
    with writer.inside(steered=False):
        return writer.write(node.child_by_field_name("name") or child(node, "property"))


def _method(writer: Writer, node: Node, *, in_class: bool = False) -> str:
    key = _key(writer, node)
    number, waits, parameters, body = _function(writer, node, constructs=in_class and key == "constructor")
    writer.functions[number].method = True
    if key.startswith("#"):
        writer.functions[number].private = key
    static = "static " * (has(node, "static") or has(node, "static get"))
    kind = "get " if has(node, "get") or has(node, "static get") else "set " if has(node, "set") else waits
    return f"{static}{kind}{'*' * has(node, '*')}{key}{parameters}{body}"


def _object(writer: Writer, node: Node) -> str:
    text = writer.copy(node)
    return f"$$frame.methods({text})" if any(one.type == "method_definition" for one in node.named_children) else text


def _field(writer: Writer, node: Node, owner: int) -> str:
    check(node)
    key, value = _key(writer, node), node.child_by_field_name("value")
    head = "static " * has(node, "static") + key
    if value is None:  # In TypeScript it only gives a type.
        return f"{head};" if key.startswith("#") or writer.source.language == "javascript" else ""
    with writer.inside(owner=owner, guard=None, steered=False):
        return f"{head}=$$module.field({writer.count(value)},()=>({writer.write(value)}));"


def _class(writer: Writer, node: Node) -> str:
    check(node)
    body, number = child(node, "body"), len(writer.functions)
    check(body)
    writer.functions.append(Function(writer.line(node), writer.place.statement, constructs=True))
    base = ""
    if heritage := next((one for one in node.children if one.type == "class_heritage"), None):
        first = parts(heritage)[0]
        base = writer.write(child(first, "value") if first.type == "extends_clause" else first)
    members, own = [], [number]
    for member in parts(body):
        if member.type == "method_definition":
            own.append(len(writer.functions))
            members.append(_method(writer, member, in_class=True))
        elif member.type in _FIELDS:
            members.append(_field(writer, member, number))
        elif member.type == "class_static_block":
            members.append(f"static{writer.write(child(member, 'body'))}")
    decorators = [one for holder in (node, body, *parts(body)) for one in holder.children if one.type == "decorator"]
    evaluated = "".join(f"$$frame.attempt(()=>{writer.write(parts(one)[0])});" for one in decorators)
    head = f"class {writer.text(node.child_by_field_name('name'))}{f' extends $$frame.some({base})' if base else ''}"
    return f"{head}{{static{{$$frame.type(this,{own},{SCOPE});{evaluated}}}{''.join(members)}}}"


def _class_declaration(writer: Writer, node: Node) -> str:
    name = writer.text(child(node, "name"))
    writer.declared[name] = None
    point = writer.point(node, "class", binds=(name,))
    with writer.inside(statement=point):
        text = f"$$frame.at({point});{name}={_class(writer, node)}"
    return f"try{{{text}}}catch($$error){{$$frame.failed({point},$$error,{SCOPE})}}"


RULES = {
    **dict.fromkeys(("arrow_function", "function_expression", "generator_function"), _expression),
    **dict.fromkeys(("function_declaration", "generator_function_declaration"), _declaration),
    "method_definition": _method,
    "object": _object,
    "class": _class,
    **dict.fromkeys(("class_declaration", "abstract_class_declaration"), _class_declaration),
}
