"""Turns a file or block into one function that can run again: imports, exports, enums and namespaces are lowered."""

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.functions import directive
from bellglass.subjects.forcing.javascript.statements import declarations, guarded, scoped, sequence
from bellglass.subjects.forcing.javascript.writer import Function, Writer, bound, check, child, has, parts, quote


def module(writer: Writer, root: Node) -> str:
    writer.functions.append(Function(writer.source.line))
    text = sequence(writer, [root] if root.is_error else root.named_children, 0)
    imports = ""
    for name, line, taken in writer.imports:
        # TypeScript drops an import that only gave types.
        typed = writer.source.language == "typescript"
        used = {local: export for local, export in taken.items() if local in writer.names or not typed}
        if used or not taken:
            imports += f"if($$linked=$$module.link({quote(name)},{line},{quote(used)}))await $$linked;"
    strict = '"use strict";' if writer.is_module and writer.source.place else directive(writer, root)
    head = f"{strict}const $$frame=$$module.enter(0,this,[]);let $$linked,$$default;{declarations(writer)}"
    head += f"$$module.exports({_getters(writer.exports)});" if writer.is_module else ""
    if not writer.source.place:
        names = (*writer.declared, *writer.hoisted, *(name for *_, taken in writer.imports for name in taken if name))
        head += f"$$module.share({_getters({name: name for name in names})});"
    return f"$$module=>{'async ' if imports or writer.pauses else ''}function(){{{head}{imports}{text}\n}}"


def _getters(values: dict[str, str]) -> str:
    return f"{{{','.join(f'{quote(name)}:()=>{value}' for name, value in values.items())}}}"


def _unquoted(writer: Writer, node: Node | None) -> str:
    return writer.text(node).strip("'\"")


def _specifiers(writer: Writer, node: Node) -> list[tuple[str, str]]:
    """Return each name between braces, and what it is known as."""
    listed = (one for one in parts(node) if not has(one, "type") and not one.is_error)
    pairs = ((child(one, "name"), one.child_by_field_name("alias")) for one in listed)
    return [(_unquoted(writer, name), _unquoted(writer, alias or name)) for name, alias in pairs]


def _import(writer: Writer, node: Node) -> str:
    check(node)
    if has(node, "type"):
        return ""
    clause, taken = parts(node)[0], {}
    if clause.type == "import_require_clause":
        writer.declared[name := writer.text(parts(clause)[0])] = None
        return guarded(writer, node, lambda _: f"{name}=require({writer.text(child(clause, 'source'))})")
    for one in parts(clause) if clause.type == "import_clause" else ():
        if one.type == "identifier":
            taken[writer.text(one)] = "default"
        elif one.type == "namespace_import":
            taken[writer.text(parts(one)[0])] = "*"
        else:
            taken |= {local: name for name, local in _specifiers(writer, one)}
    writer.is_module = True
    if taken or clause.type != "import_clause":
        writer.imports.append((_unquoted(writer, child(node, "source")), writer.line(node), taken))
    return ""


def _export(writer: Writer, node: Node) -> str:
    check(node)
    if has(node, "="):
        return guarded(writer, node, lambda _: f"module.exports={writer.write(parts(node)[0])}")
    writer.is_module = True
    if declaration := node.child_by_field_name("declaration"):
        text = writer.write(declaration)
        for name in _declared(writer, declaration) if text else ():
            writer.exports["default" if has(node, "default") else name] = name
        return text
    if value := node.child_by_field_name("value"):
        writer.exports["default"] = "$$default"
        if value.child_by_field_name("body") and value.type != "arrow_function":
            return f"$$default={writer.write(value)};"
        return guarded(writer, node, lambda _: f"$$default={writer.write(value)}")
    if not has(node, "type") and not has(node, "namespace"):
        _export_names(writer, node)
    return ""


def _export_names(writer: Writer, node: Node) -> None:
    first, source = parts(node)[0], node.child_by_field_name("source")
    names = _specifiers(writer, first) if first.type == "export_clause" else []
    if first.type == "namespace_export":
        names = [("*", _unquoted(writer, parts(first)[0]))]
    if source is None:
        writer.exports |= {alias: name for name, alias in names}
        writer.names.update(name for name, _ in names)
        return
    taken = {f"$$passed{node.start_byte}_{index}": name for index, (name, _) in enumerate(names)}
    writer.exports |= {alias: local for local, (_, alias) in zip(taken, names, strict=True)}
    taken = taken if first.type != "string" else {"": "**"}
    writer.names.update(taken)
    writer.imports.append((_unquoted(writer, source), writer.line(node), taken))


def _declared(writer: Writer, node: Node) -> list[str]:
    if name := node.child_by_field_name("name"):
        return [writer.text(name).partition(".")[0]]
    return [
        name for one in parts(node) if one.type == "variable_declarator" for name in bound(writer, child(one, "name"))
    ]


def _enum(writer: Writer, node: Node) -> str:
    writer.declared[name := writer.text(child(node, "name"))] = None
    check(child(node, "body"))

    def write(_: int) -> str:
        text = f"{name}??={{}};let $$number=-1;"
        for member in parts(child(node, "body")):
            key = _unquoted(writer, member.child_by_field_name("name") or member)
            value = writer.write(member.child_by_field_name("value")) or "$$number+1"
            text += f'$$number={name}[{quote(key)}]={value};if(typeof $$number=="number"){name}[$$number]={quote(key)};'
            text += f"const {key}=$$number;" if key.isidentifier() and key[0].isupper() and key != name else ""
        return text

    return guarded(writer, node, write)


def _namespace(writer: Writer, node: Node) -> str:
    path, body = writer.text(child(node, "name")).split("."), node.child_by_field_name("body")
    if body is None or not path[0].isidentifier():
        return ""
    writer.declared[path[0]] = None
    outer, writer.exports = writer.exports, {}

    def write() -> str:
        return f"{sequence(writer, body.named_children)}$$module.exports({_getters(writer.exports)},$$space);"

    try:
        made = "".join(f"$$space=$$space[{quote(name)}]??={{}};" for name in path[1:])
        return f"{{let $$space={path[0]}??={{}};{made}{{{scoped(writer, write)}}}}}"
    finally:
        writer.exports = outer


def _alias(writer: Writer, node: Node) -> str:
    name, value = map(writer.text, parts(node))
    writer.declared[name] = None
    return guarded(writer, node, lambda _: f"{name}={value}")


RULES = {
    "import_statement": _import,
    "export_statement": _export,
    "enum_declaration": _enum,
    **dict.fromkeys(("internal_module", "module"), _namespace),
    "import_alias": _alias,
}
