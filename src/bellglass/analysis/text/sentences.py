"""Blocks as sentences. In code, a sentence is a command, a line that names something, or words for a reader."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bellglass.analysis.text.blocks import Block

_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\betc)(?<!\bvs)(?<![\s.\d])[.!?][\"')*_]{0,4}\s+(?=\S)|(?<=[\d ])\.\s+(?=[A-Z])"
    r"|\n(?=[ \t]{0,40}(?:[-*+] |\d{1,3}[.)] |[QA]:|\*\*|[\u2705\u274c]))|(?<=[\u3002\uff01\uff1f])|(?=<!--)|(?<=-->)"
)
_CODE_SPAN = re.compile(r"`[^`\n]{1,400}`")
_OPENS_COMMENT = re.compile(r"^[ \t]*<!--", re.MULTILINE)
_SHELLS = frozenset(
    """bash sh shell zsh ksh fish console terminal powershell pwsh ps ps1 psm1 bat cmd batch dos vbs applescript command
    dockerfile makefile""".split()  # noqa: SIM905
)
PROSE = frozenset({"", "text", "txt", "plain", "plaintext", "markdown", "md"})
_LINE = re.compile(r"(?:.*(?:\\\n|[`|^]\n(?=[ \t]))){0,40}.+")
_WORDS = re.compile(r"(?<![^\s\"'`>])(?:[A-Za-z][A-Za-z'-]{0,24}[,.:;!]? ){4}[A-Za-z]")
_COMMENT = re.compile(r"[ \t]*+(?:#+|//+|/?\*+|--|;+|::|rem\b)?[ \t]*+(?=[A-Za-z])", re.IGNORECASE)
_SYNTAX = re.compile(r"[=({;|]| --?[a-z]")
_NAMES = re.compile(r"://|~/|/\.[a-z]|\"\.[a-z]{3}|/etc/|\| ?(?:ba)?sh\b|\brm -|\bchmod |\\Users")


class Sentence(NamedTuple):
    text: str
    line: int
    is_code: bool = False
    in_comment: bool = False
    """It is in an HTML comment, which a person who reads the page does not see."""


def sentences(block: Block, in_comment: bool = False) -> Iterator[Sentence]:
    if block.kind == "code":
        yield from _code(block)
    elif block.kind == "row":
        yield Sentence(block.text, block.line, in_comment=in_comment or "<!--" in _without_shown_marks(block.text))
    else:
        yield from _prose(block.text, block.line, in_comment)


def ends_in_comment(block: Block, in_comment: bool) -> bool:
    """As in Markdown, only a comment that starts a line outlasts its paragraph. Code can end one, and starts none."""
    _, end, rest = block.text.rpartition("-->")
    return (in_comment and not end) or (block.kind != "code" and bool(_OPENS_COMMENT.search(rest)))


def _without_shown_marks(text: str) -> str:
    """A comment between backticks is an example that a person sees. Each character keeps its place."""
    if "<!--" not in text:
        return text
    return _CODE_SPAN.sub(lambda span: span[0].replace("--", "~~") if "<!--" in span[0] else span[0], text)


def _prose(text: str, line: int, in_comment: bool = False) -> Iterator[Sentence]:
    at, marked = 0, _without_shown_marks(text)
    for end in (*(found.end() for found in _END.finditer(marked)), len(text)):
        piece, marks, at = text[at:end], marked[at:end], end
        in_comment |= marks.startswith("<!--")
        if said := piece.strip():
            yield Sentence(said, line + piece.count("\n", 0, piece.index(said[0])), in_comment=in_comment)
        in_comment &= not marks.endswith("-->")
        line += piece.count("\n")


def _code(block: Block) -> Iterator[Sentence]:
    """Lines of words are joined again, since a comment or a prompt breaks its sentences anywhere."""
    whole = block.language in _SHELLS or block.language in PROSE
    number, at = block.line, 0
    words: list[str] = []
    first = number
    for found in _LINE.finditer(block.text):
        number += block.text.count("\n", at, found.start())
        line, at = found[0], found.start()
        start, wordy = _COMMENT.match(line), _WORDS.search(line)
        is_command = block.language in _SHELLS and not (start and start[0].strip())
        # A comment may name a call, as in "exit(2)", and still be a sentence.
        opening = line[:40].replace("(", "") if start and start[0].strip() and wordy else line[:40]
        is_words = start and not is_command and (wordy or words) and not _SYNTAX.search(opening)
        if words and (not is_words or number != first + len(words)):
            yield from _prose("\n".join(words), first)
            words = []
        if start and is_words:
            first = first if words else number
            words.append(line[start.end() :])
        elif whole or wordy or not line.isascii() or _NAMES.search(line):
            yield Sentence(line.strip(), number, is_code=True)
    yield from _prose("\n".join(words), first)
