"""Code that a shell command hands to an interpreter as text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bellglass.record.forcing import STAND_IN, STATE
from bellglass.record.sections.reach import Language

if TYPE_CHECKING:  # A subject with no shell code needs only `prelude`, and no parser.
    from tree_sitter import Node

    from bellglass.subjects.forcing.shell.parsing import Text

_INTERPRETERS: tuple[tuple[Language, bytes, bytes], ...] = (
    ("python", rb"python[\d.]*|\$\{?PY(?:THON)?\w*\}?", rb"-[A-Za-z]*c"),
    ("javascript", rb"node(?:js)?|bun", rb"-[ep]|-pe|--eval|--print"),
    ("shell", rb"(?:ba|da|z|k)?sh", rb"-[a-z]*c[a-z]*"),
)
_LAUNCHERS = b"sudo env nohup exec command time timeout nice setsid xargs find uv"
_TAKES_VALUE = (b"-o", b"-W", b"-X", b"-r", b"--input-type")
_PART = re.compile(
    rb"\\(.)|\$\{(\w+)\}|\$([A-Za-z_]\w*|[\d@*#?$!])|\$\{[^{}]*\}|\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`", re.S
)
_FOREIGN = re.compile(rb"(?:\S*/)?([gm]?awk|perl|ruby|php)")
_ACTS = re.compile(rb"\b(?:system|exec|popen|qx)\s*[(\"'{/]|\b(?:[Ss]ocket|LWP|HTTP::|Net::)|/inet/tcp")
_MOST_GROWTH = 8 << 10
_FOLDER = f"{STATE}/{STAND_IN}"
_PRELUDES = {
    "python": (
        "try: open({mark!r})\nexcept OSError: pass\n",
        f"__import__('os').makedirs({_FOLDER!r}, exist_ok=True); __import__('os').chdir({_FOLDER!r})\n",
    ),
    "javascript": (
        "try {{ require('fs').openSync({mark!r}) }} catch {{}}\n",
        f"require('fs').mkdirSync({_FOLDER!r}, {{recursive: true}}); process.chdir({_FOLDER!r});\n",
    ),
    "shell": ("_bg_apart {mark}\n", f"cd {STAND_IN}\n"),
}


def interpreter(text: Text, words: Sequence[Node]) -> tuple[Language, Node | None] | None:
    """Return the language that a command runs and the word that holds the code, or no word if it reads its input."""
    plain = [text[word].strip(b"\"'") for word in words[:24]]
    for at, word in enumerate(plain if plain[0] in _LAUNCHERS.split() else plain[:1]):
        for language, program, option in _INTERPRETERS:
            if not re.fullmatch(program, word.rpartition(b"/")[2]):
                continue
            for index in range(at + 1, len(plain)):
                if re.fullmatch(option, plain[index]):
                    return (language, words[index + 1]) if index + 1 < len(words) else None
                if plain[index] in (b"-", b"/dev/stdin") or (plain[index] == b"-s" and language == "shell"):
                    break
                if plain[index] == b"-m" or not (plain[index][:1] == b"-" or plain[index - 1] in _TAKES_VALUE):
                    return None
            return language, None
    return None


def foreign(text: Text, words: Sequence[Node]) -> str:
    """Return the language of an inline program that we cannot force, if it starts programs or opens connections."""
    found = _FOREIGN.fullmatch(text.head(words[0])[:200])
    return found[1].decode() if found and any(_ACTS.search(text[word]) for word in words[1:8]) else ""


def word_value(text: Text, word: Node, known: Mapping[bytes, bytes], language: str = "") -> bytes | None:
    """Return a word's text, with a stand-in for what is not `known`. A word that is only such a part has none."""
    value = bytearray()
    for part in word.children if word.type == "concatenation" else [word]:
        code = text[part]
        if part.type == "raw_string":
            value += code[1:-1]
        elif part.type == "ansi_c_string":
            value += code[2:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
        else:
            quoted = part.type == "string"
            _expand(value, code[1:-1] if quoted else code, known, language, b'$`"\\' if quoted else None)
    return None if value in (b"1", STAND_IN.encode()) else bytes(value)


def document_value(body: bytes, known: Mapping[bytes, bytes], language: str, *, quoted: bool) -> bytes:
    value = bytearray(body if quoted else b"")
    if not quoted:
        _expand(value, body, known, language, b"$`\\")
    return textwrap.dedent(value.decode(errors="replace")).encode()


def prelude(language: str, mark: str, *, moved: bool) -> str:
    """Run by itself, the code must still name what guards it, and must not take the workspace for its folder."""
    marks, moves = _PRELUDES[language]
    return (marks.format(mark=mark) if mark else "") + (moves if moved else "")


def _expand(value: bytearray, code: bytes, known: Mapping[bytes, bytes], language: str, escaped: bytes | None) -> None:
    """Add code to `value` as the shell would. A backslash quotes only what is `escaped`, or with None anything."""
    at = 0
    for part in _PART.finditer(code):
        value += code[at : part.start()]
        at = part.end()
        if part[1]:
            value += b"" if part[1] == b"\n" else part[1] if escaped is None or part[1] in escaped else part[0]
        elif (name := part[2] or part[3]) in known and len(value) < len(code) + _MOST_GROWTH:
            value += known[name]
        elif language == "shell":
            value += part[0]
        else:
            line = value[-200:].rpartition(b"\n")[2]
            in_string = not language or line.count(b"'") % 2 or line.count(b'"') % 2
            value += STAND_IN.encode() if in_string else b"1"
    value += code[at:]
