"""Finds what hides code without a branch: text that is evaluated, and keys that come of the date or platform."""

import re
from dataclasses import replace

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.writer import Writer, parts

_TRIGGER = re.compile(r"\b(?:Date|process\.(?:platform|arch|env)|os\.\w+\(|Math\.random)")
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u(?![dD][89a-fA-F])([\da-fA-F]{4})|(.))", re.DOTALL)

_GLOBALS = ("globalThis", "global", "window", "self", "vm")
_PASSES_ON = {"variable_declarator": "value", "assignment_expression": "right", "pair": "value"}
_CALLEES = {"call_expression": "function", "new_expression": "constructor"}


def may_evaluate(writer: Writer, node: Node) -> bool:
    """Say whether a value that is called or passed on may be `eval` or `Function` under another name."""
    outer = node.parent
    if outer is None:
        return False
    is_called = outer.type in _CALLEES and outer.child_by_field_name(_CALLEES[outer.type]) == node
    is_passed = outer.type in ("arguments", "array") or (
        outer.type in _PASSES_ON and outer.child_by_field_name(_PASSES_ON[outer.type]) == node
    )
    if node.type == "identifier":
        # `eval(...)` must stay as it is, or it would not see the variables around it.
        name = writer.text(node)
        return (
            is_passed if name in ("eval", "Function") else is_called and not outer.child_by_field_name("optional_chain")
        )
    owner, key = node.child_by_field_name("object"), writer.text(node.child_by_field_name("property"))
    if owner is None or not (is_called or is_passed):
        return False
    is_global = owner.type == "identifier" and writer.text(owner) in _GLOBALS
    return (is_global and key in ("", "eval", "Function")) or (key == "constructor" and owner.type != "this")


def embed(writer: Writer, call: Node, last: bool) -> Node | None:
    """Have a literal text forced by itself. Return the argument if it is computed, and so known only as it runs."""
    arguments = parts(call.child_by_field_name("arguments") or call)
    code = arguments[-1 if last else 0] if arguments else call
    if code.type in ("string", "template_string") and all(one.type != "template_substitution" for one in parts(code)):
        text = _ESCAPE.sub(_unescape, writer.text(code)[1:-1])
        changes = replace(writer.source, language="javascript", place="", prelude="", dialect="")
        writer.embedded.append(replace(changes, text=text, line=writer.line(code)))
        return None
    return code if arguments and code.type != "spread_element" else None


def _unescape(match: re.Match[str]) -> str:
    if match[3] is None:
        return chr(int(match[1] or match[2], 16))
    return {"n": "\n", "t": "\t", "r": "\r", "\n": ""}.get(match[3], match[3])


def is_trigger(writer: Writer, node: Node) -> bool:
    """Say whether it comes of the date, the platform or the environment."""
    text = writer.data[node.start_byte : min(node.end_byte, node.start_byte + 200)].decode(errors="replace")
    return bool(_TRIGGER.search(text)) or not writer.triggers.isdisjoint(re.findall(r"[\w$]+", text))


def note_triggers(writer: Writer, names: list[str], value: Node) -> None:
    if value.child_by_field_name("body") is None and is_trigger(writer, value):
        writer.triggers.update(names)
