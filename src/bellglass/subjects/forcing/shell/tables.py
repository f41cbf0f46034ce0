"""What the runtime must know of a source's statements and branches."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


@dataclass
class Statement:
    lines: tuple[int, int]
    span: tuple[int, int] | None = None
    """Its offsets, if it can be run by itself."""
    unread: bytes = b""
    """The text that begins here and could not be rewritten."""


@dataclass
class Side:
    """One way out of a branch, and the statements that depend on it."""

    first: int
    end: int
    kind: str = "body"
    """`body`; `exit` ends the script; `guard` goes past code that leaves; `idle` changes nothing; `never` cannot be."""


@dataclass
class Branch:
    line: int
    sides: list[Side] = field(default_factory=list)
    """True and false; or each arm of a `case`, and then none; or the body of a loop or function."""
    names: Sequence[str] = ()
    """The variables that its condition reads."""
    items: Sequence[str] = ()
    """The variables that hold the loop's item, if the condition depends on that."""
    function: str = ""


def table(number: int, statements: Sequence[Statement], branches: Sequence[Branch], offsets: Sequence[int]) -> bytes:
    """Return them as assignments. `offsets` holds the spans as they lie in the rewritten text."""
    return "\n".join(_assignments(number, statements, branches, iter(offsets))).encode()


def _assignments(
    number: int, statements: Sequence[Statement], branches: Sequence[Branch], offsets: Iterator[int]
) -> Iterator[str]:
    yield f"_bg_count[{number}]={len(statements)}"
    for index, statement in enumerate(statements):
        span = f" _bg_span[{number}.{index}]={next(offsets)}:{next(offsets)}" if statement.span else ""
        yield f"_bg_line[{number}.{index}]={statement.lines[0]}{span}"
        if statement.unread:
            yield f"_bg_unread[{number}.{index}]={shlex.quote(statement.unread.decode(errors='replace'))}"
    for index, branch in enumerate(branches):
        key = f"{number}.b{index}"
        yield f"_bg_line[{key}]={branch.line} _bg_sides[{key}]={len(branch.sides)}"
        yield f"_bg_names[{key}]='{' '.join(branch.names)}' _bg_items[{key}]='{' '.join(branch.items)}'"
        for way, side in enumerate(branch.sides):
            at = f"[{key}.{way}]"
            yield f"_bg_first{at}={side.first} _bg_end{at}={side.end} _bg_kind{at}={side.kind}"
        if branch.function:
            yield f"_bg_functions+=({key}:{shlex.quote(branch.function)})"
