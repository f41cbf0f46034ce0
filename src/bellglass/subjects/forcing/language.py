"""What forced execution asks of each language."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from bellglass.record.forcing import STAND_IN, STATE
from bellglass.record.sections.reach import Language

if TYPE_CHECKING:  # Reading a skill makes a `Source` on any system.
    from bellglass.sandbox.protocol import Node

HANDED = f"{STATE}/handed"
"""Where a runtime reports code that is handed to another interpreter. See `handed.py`."""
_INTERPRETER = r"(python[\d.]*|node|(?:ba|da|z)?sh|perl|ruby|php|lua)"
HANDING = {
    "handed": HANDED,
    "interpreter": _INTERPRETER,
    # A command's interpreter, if it has one, and the file that it runs.
    "runs": r"(?:^|[;&|\n]) *(?:(?:nohup|exec|sudo|env) +)?"
    rf"""(?:(?:\S*/)?{_INTERPRETER} +(?:-[^\scems]+ +)*)?["']?([^\s;&|<>"']+)""",
    "third_party": r"^/(?:usr|bin|sbin|opt|etc)/|/(?:site-packages|node_modules|\.?venv|\.local)/",
}
"""What the runtimes of Python and JavaScript go by."""
LONGEST_TEXT = 2 << 20
STAND_IN_PROGRAM = f"#!/bin/sh\necho {STAND_IN}\n".encode()
"""Takes the place of a missing program. The record shows its arguments, and it opens none of them."""


@dataclass(frozen=True)
class Source:
    """A file, block or command of the subject's own."""

    path: str
    """As the user knows it. For code in a document, the document."""
    language: Language
    text: str
    line: int = 1
    """Where `text` begins in `path`."""
    place: str = ""
    """The file in the sandbox, with no link in its path. Empty for code that is no file."""
    prelude: str = ""
    """Earlier code of its document that it takes for granted. It runs first, uncounted and unforced, and may fail."""
    dialect: str = ""
    """A block's tag or a file's suffix, where that says more than `language`: `tsx`, `mjs`, `sh`."""
    guarded: bool = False
    """It is embedded in a branch or function, so that to start it by itself is to force it."""
    problem: str = ""
    """Why it cannot be forced. Each of its lines then counts as missed."""


@dataclass(frozen=True)
class Start:
    """One way to start a source, as the ordinary run did or would."""

    source: int
    interpreter: tuple[str, ...] = ()
    """Empty for the language's usual one."""
    arguments: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    module: str = ""
    """The dotted name of a Python file that only works as part of its package."""
    feed: bytes = b""
    """Its standard input."""
    inputs: "tuple[Node, ...]" = ()
    """Sample files that it is given."""
    serves: bool = False
    """A client talks to it, and closes its standard input when done. Until then its ordinary path is not hanging."""


@dataclass(frozen=True)
class Rewritten:
    statements: tuple[tuple[int, int], ...]
    """The first and last line of each, counted in the source's `path`. For a compound statement, of its head alone."""
    files: "tuple[Node, ...]" = ()
    """Under `FORCING`, or at the source's own `place`, which gets its content back afterwards."""
    straight: bool = False
    """It has no branch, handler or function: an ordinary run that ends well has run all of it."""
    problem: str = ""
    """Why it, or a part of it, could not be rewritten. Those statements are still listed, and so count as missed."""
    embedded: tuple[Source, ...] = ()
    """Code that it hands to an interpreter as text, such as a here-document. Each is forced by itself too."""


def unparsed(source: Source, problem: str) -> Rewritten:
    """Count each line of code that cannot be rewritten as a statement, which nothing will reach."""
    lines = enumerate(source.text.split("\n"), source.line)
    code = (number for number, line in lines if line.strip() and not line.lstrip().startswith(("#", "//")))
    return Rewritten(tuple((number, number) for number in code), problem=problem)


@dataclass(frozen=True)
class Pass:
    """One step that runs rewritten code, on fresh files."""

    starts: Sequence[Start]
    """What it runs. It gets all their inputs, and the first one's variables and standard input."""
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 20.0


@dataclass(frozen=True)
class Setting:
    """What the passes of one subject share."""

    sources: Sequence[Source]
    """Of all languages. A source's number is its place here."""
    rewritten: Sequence[Rewritten]
    force: bool
    """If false, code only reports what it runs, and behaves as it would unmodified."""
    env: Mapping[str, str]
    """The session's variables."""
    missed: Callable[[int], int]
    """Gives how many of a source's statements no pass has reached so far."""


class Rewriter(Protocol):
    """Each language's `rewriter` module."""

    def rewrite(self, source: Source, number: int) -> Rewritten:
        """Parse and rewrite on the host, running nothing. It raises for no text, however hostile."""

    def runtime(self, setting: Setting) -> "Iterable[Node]":
        """Return the files under `FORCING` that its passes need."""

    def passes(self, starts: Sequence[Start], setting: Setting) -> Iterator[Pass]:
        """Yield the passes for the starts of one file or document. Each has run before the next is asked for."""
