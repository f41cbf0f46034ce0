"""Where an empty value would widen what a command acts on, a forced path gets a stand-in."""

import re

from tree_sitter import Node

from bellglass.subjects.forcing.shell.parsing import Text

_DEFAULT_TO_HERE = b"cd pushd find fd git ls du grep rg tar zip rsync chmod chown chgrp cp mv pkill dirname"
_OPTIONAL = re.compile(rb"FLAG|OPT|ARG|PARAM|EXTRA|VERBOSE|QUIET|DEBUG|SUDO|DRY", re.IGNORECASE)
_EXPANSION = re.compile(
    rb"\$(?:([A-Za-z_]\w*|[1-9@*])|\{([A-Za-z_]\w*(?:\[[\w@*$]+\])?|[1-9]\d*|[@*])(:?[-=?+]|.))", re.S
)
_IN_DOCUMENT = re.compile(rb"\\.|\$\$|\$(?:\w+|\{\w+\})", re.DOTALL)
_IN_A_NAME = re.compile(rb"[A-Za-z0-9]")
_ENDS_VARIABLE = re.compile(rb"\$\w+$")


def takes_stand_in(program: bytes, before: bytes, word: bytes, *, last: bool) -> bool:
    """Say whether an argument that vanishes when empty is an operand, and not a place for optional flags."""
    if _OPTIONAL.search(word):
        return False
    many = b"@" in word or b"*" in word
    return program in _DEFAULT_TO_HERE.split() or (not many and (last or before.startswith(b"-")))


def fill_variable(text: Text, start: int, end: int, *, fills: bool, assigned: bytes = b"") -> None:
    """Rewrite one expansion. `_bg_gap[0]` is the stand-in, and is unset on the ordinary path."""
    found = _EXPANSION.match(text.code, start, end)
    if not found:
        return
    name, operator = (found[1] or found[2]).decode(), found[3] or b""
    if name.startswith("PIPESTATUS"):
        text.insert(found.start(1 if found[1] else 2), "_bg_")
    elif operator.endswith(b"?"):
        text.replace(found.end() - 1, found.end(), "-${_bg_gap:?")
        text.insert(end - 1, "}")
    elif fills and name.encode() != assigned and name != "IFS" and not _within_name(text, start, end):
        default = text.code[found.end() : min(end - 1, found.end() + 3)]
        has_default = operator[-1:] in (b"-", b"=") and default not in (b"", b'""', b"''")
        if not has_default and not operator.endswith(b"+"):
            text.insert(start, f"${{_bg_gap[0${{{name.replace('@', '*')}:+1}}]-}}")


def fill_output(text: Text, node: Node, *, operand: bool) -> bool:
    """Begin to wrap a `$(...)` that is part of a path. If it does, the caller closes it with `")`."""
    start, end = node.start_byte, node.end_byte
    before, after = text.code[max(start - 3, 0) : start].rstrip(b'"'), text.code[end : end + 3].lstrip(b'"')
    in_path = before.endswith((b"/", b"/.")) or after.startswith((b"/", b"*"))
    if wraps := (operand or in_path) and not _within_name(text, start, end):
        text.insert(start, '$(_bg_output "')
    return wraps


def fill_document(text: Text, body: Node) -> None:
    """The grammar misses expansions in an indented here-document, so they are searched for."""
    for found in _IN_DOCUMENT.finditer(text.code, body.start_byte, body.end_byte):
        fill_variable(text, *found.span(), fills=True)


def _within_name(text: Text, start: int, end: int) -> bool:
    """`id_rsa$SUFFIX` and `c${none}url` name one thing even when the variable is empty."""
    before = text.code[max(start - 64, 0) : start]
    follows_letter = _IN_A_NAME.match(before[-1:]) and not _ENDS_VARIABLE.search(before)
    is_option = re.search(rb"(?:^|\s)-\w$", before)
    return bool((follows_letter and not is_option) or _IN_A_NAME.match(text.code, end))
