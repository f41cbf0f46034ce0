"""Finds what hides code without a branch: text that is evaluated, and keys that come of the date or platform."""

import re
from dataclasses import replace

from tree_sitter import Node

from bellglass.subjects.forcing.javascript.writer import Writer, parts

_TRIGGER = re.compile(r"\b(?:Date|process\.(?:platform|arch|env)|os\.\w+\(|Math\.random)")
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u(?![dD][89a-fA-F])([\da-fA-F]{4})|(.))", re.DOTALL)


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
