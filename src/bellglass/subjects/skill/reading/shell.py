"""Shell code as documentation writes it, cut into statements that can each run on their own.

A real shell parser rejects `<placeholders>` and stray prose, and with them the lines around. This one only finds
where statements and commands end; bash decides what they mean.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

_MAX_UNCLOSED = 8
_MAX_NESTING = 32

ANGLED = r"<[A-Za-z./][^<>\n|;&$`]{0,80}?(?<!\s)>"
_ANGLED = re.compile(ANGLED)
_BLANK = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*")
_OPERATOR = re.compile(r"&&|\|\||;;|\|&|&(?!>)|[;|()\n]")
_REDIRECT = re.compile(r"\d?(?:<<<|<<-?|&>>?|>>|[<>]&|>\||[<>])")
_PLAIN = re.compile(r"""[^\s;&|()<>'"`\\$]+|\\.|\$'(?:\\.|[^'\\])*'|'[^']*'|`[^`]*`|\$\{[^}]*\}|\$(?!\()""", re.DOTALL)
_QUOTED = re.compile(r"""[^"\\$]+|\\.|\$(?!\()""", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_OPENS = {"if", "for", "while", "until", "case", "select", "{"}
_CLOSES = {"fi", "done", "esac", "}"}
_LEADS = {"if", "while", "until", "then", "else", "elif", "do", "{", "!", "time"}


@dataclass
class Call:
    """One simple command. Its offsets are into the text of its statement."""

    words: list[str] = field(default_factory=list)
    """Without quotes, leading assignments and redirections."""
    start: int = -1
    end: int = 0
    piped: bool = False
    """It reads from the call before it."""
    sources: list[str] = field(default_factory=list)
    """What its input is redirected from."""
    redirected: bool = False

    def cover(self, start: int, end: int) -> None:
        self.start, self.end = start if self.start < 0 else self.start, end


@dataclass(frozen=True)
class Statement:
    line: int
    """Counted from 0."""
    text: str
    calls: tuple[Call, ...]

    def pipelines(self) -> list[tuple[Call, ...]]:
        starts = [index for index, call in enumerate(self.calls) if not (index and call.piped)]
        return [self.calls[start:end] for start, end in pairwise([*starts, len(self.calls)])]


def split_statements(code: str) -> Iterator[Statement]:
    """Yield each top-level statement. A line that opens something and never closes it stands alone."""
    at = line = unclosed = 0
    while at < len(code):
        line_end = code.find("\n", at) + 1 or len(code)
        # Each unclosed line costs a search to the end, so after many the rest is read line by line.
        end = len(code) if unclosed < _MAX_UNCLOSED else line_end
        scanner = _Scanner(code[at:end] + "\n")
        try:
            length = min(scanner.commands(), end - at)
        except _UnclosedError:
            length, unclosed = line_end - at, unclosed + 1
            scanner.calls = [Call(code[at : at + length].split(), 0, len(code[at : at + length].rstrip()))]
        text = code[at : at + length]
        if scanner.calls:
            yield Statement(line, text.rstrip(), tuple(scanner.calls))
        line += text.count("\n")
        at += length


class _UnclosedError(Exception):
    pass


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.calls: list[Call] = []
        self._heredocs: list[str] = []

    def commands(self, nesting: int = 0) -> int:
        """Read to the end of a statement, or of a `$(...)` if nested, and return the offset after it."""
        if nesting > _MAX_NESTING:
            raise _UnclosedError
        depth = parentheses = 0
        call, last = Call(), ""
        while self.at < len(self.text):
            if blank := _BLANK.match(self.text, self.at):
                self.at = blank.end()
            elif operator := _OPERATOR.match(self.text, self.at):
                self.at = operator.end()
                defines = operator[0] == "(" and len(call.words) == 1
                if call.start >= 0 and not nesting and not defines:
                    self.calls.append(call)
                if operator[0] == ")" and not parentheses and nesting:
                    return self.at
                parentheses = max(parentheses + {"(": 1, ")": -1}.get(operator[0], 0), 0)
                if operator[0] != "\n":
                    last = operator[0]
                else:
                    self._skip_heredocs()
                    if not nesting and depth <= 0 and not parentheses and last not in ("&&", "||", "|", "|&"):
                        return self.at
                call = Call(piped=last in ("|", "|&"))
            else:
                depth += self._part(call, nesting)
                last = ""
        raise _UnclosedError

    def _part(self, call: Call, nesting: int) -> int:
        """Add a word or a redirection to the call, and return how it changes the depth of compound commands."""
        start = self.at
        redirect = _REDIRECT.match(self.text, start)
        if redirect and not _ANGLED.match(self.text, start) and self.text[start + 1] != "(":
            blank = _BLANK.match(self.text, redirect.end())
            self.at = blank.end() if blank else redirect.end()
            target = _unquote(self._word(nesting))
            if redirect[0] in ("<<", "<<-"):
                self._heredocs.append(target)
            elif redirect[0] == "<":
                call.sources.append(target)
            call.redirected = True
            call.cover(start, self.at)
            return 0
        word = self._word(nesting)
        if not word:  # a character that no rule takes, such as an unusual space
            self.at += 1
            return 0
        first = call.start < 0 or call.words[:1] == ["function"]
        if not (first and word in _LEADS | _CLOSES):
            call.cover(start, self.at)
            if call.words or not _ASSIGNMENT.match(word):
                call.words.append(_unquote(word))
        elif call.words:
            call.words, call.start = [], -1
        return (word in _OPENS) - (word in _CLOSES) if first else 0

    def _word(self, nesting: int) -> str:
        start = self.at
        quoted = False
        while self.at < len(self.text):
            ahead = self.text[self.at : self.at + 2]
            if ahead[0] == '"':
                quoted, self.at = not quoted, self.at + 1
            elif ahead == "$(" or (not quoted and ahead in ("<(", ">(")):
                self.at += 2
                self.commands(nesting + 1)
            elif ahead[0] == "(" and not quoted and _ASSIGNMENT.fullmatch(self.text, start, self.at):  # an array
                self.at += 1
                self.commands(nesting + 1)
            elif part := (_QUOTED if quoted else _PLAIN).match(self.text, self.at) or _ANGLED.match(self.text, self.at):
                self.at = part.end()
            elif ahead[0] in "'`":
                raise _UnclosedError
            else:
                return self.text[start : self.at]
        raise _UnclosedError

    def _skip_heredocs(self) -> None:
        for delimiter in self._heredocs:
            if end := re.compile(rf"^[ \t]*{re.escape(delimiter)}[ \t]*$", re.MULTILINE).search(self.text, self.at):
                self.at = end.end() + 1
        self._heredocs.clear()


def _unquote(word: str) -> str:
    if not re.search(r"""['"\\]""", word):
        return word
    try:
        return " ".join(shlex.split(word.replace("\\\n", "")))
    except ValueError:
        return word
