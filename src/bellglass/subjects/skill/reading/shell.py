"""Shell code as documentation writes it, cut into statements that can each run on their own.

A real shell parser rejects `<placeholders>` and stray prose, and with them the lines around. This one only finds
where statements and commands end; bash decides what they mean.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class Call:
    """One simple command. Its offsets are into the text of its statement."""

    words: tuple[str, ...]
    """Without quotes, leading assignments and redirections."""
    start: int
    end: int
    piped: bool = False
    """It reads from the call before it."""
    sources: tuple[str, ...] = ()
    """What its input is redirected from."""
    redirected: bool = False


@dataclass(frozen=True)
class Statement:
    line: int
    """Counted from 0."""
    text: str
    calls: tuple[Call, ...]

    def pipelines(self) -> Iterator[tuple[Call, ...]]:
        group: list[Call] = []
        for call in self.calls:
            if group and not call.piped:
                yield tuple(group)
                group = []
            group.append(call)
        if group:
            yield tuple(group)


def split_statements(code: str) -> Iterator[Statement]:
    """Yield each top-level statement. A line that opens something and never closes it stands alone."""
    at = line = unclosed = 0
    while at < len(code):
        line_end = code.find("\n", at) + 1 or len(code)
        # Each unclosed line costs a search to the end, so after many the rest is read line by line.
        scanner = _Scanner(code[at : len(code) if unclosed < _MAX_UNCLOSED else line_end] + "\n")
        try:
            length = scanner.commands()
        except _UnclosedError:
            length, unclosed = line_end - at, unclosed + 1
            scanner.calls = [Call(tuple(code[at : at + length].split()), 0, len(code[at : at + length].rstrip()))]
        text = code[at : at + length]
        if scanner.calls:
            yield Statement(line, text.rstrip(), tuple(scanner.calls))
        line += text.count("\n")
        at += length


class _UnclosedError(Exception):
    pass


@dataclass
class _Draft:
    piped: bool
    start: int = -1
    end: int = 0
    words: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    redirected: bool = False

    def cover(self, start: int, end: int) -> None:
        self.start, self.end = start if self.start < 0 else self.start, end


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
        draft, last = _Draft(False), ""
        while self.at < len(self.text):
            if blank := _BLANK.match(self.text, self.at):
                self.at = blank.end()
            elif operator := _OPERATOR.match(self.text, self.at):
                self.at = operator.end()
                defines = operator[0] == "(" and len(draft.words) == 1
                if draft.start >= 0 and not nesting and not defines:
                    words, sources = tuple(draft.words), tuple(draft.sources)
                    self.calls.append(Call(words, draft.start, draft.end, draft.piped, sources, draft.redirected))
                if operator[0] == ")" and not parentheses and nesting:
                    return self.at
                parentheses = max(parentheses + {"(": 1, ")": -1}.get(operator[0], 0), 0)
                if operator[0] != "\n":
                    last = operator[0]
                else:
                    self._skip_heredocs()
                    if not nesting and depth <= 0 and not parentheses and last not in ("&&", "||", "|", "|&"):
                        return self.at
                draft = _Draft(last in ("|", "|&"))
            else:
                depth += self._part(draft, nesting)
                last = ""
        raise _UnclosedError

    def _part(self, draft: _Draft, nesting: int) -> int:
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
                draft.sources.append(target)
            draft.redirected = True
            draft.cover(start, self.at)
            return 0
        word = self._word(nesting)
        if not word:  # a character that no rule takes, such as an unusual space
            self.at += 1
            return 0
        first = draft.start < 0 or draft.words[:1] == ["function"]
        if not (first and word in _LEADS | _CLOSES):
            draft.cover(start, self.at)
            if draft.words or not _ASSIGNMENT.match(word):
                draft.words.append(_unquote(word))
        elif draft.words:
            draft.words, draft.start = [], -1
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
