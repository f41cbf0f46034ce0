"""Mends the excerpts that documents show, and drops only the lines that cannot be mended. No line moves."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

_MOST_PARSED = 4 << 20
"""Characters over all tries, since each parses the whole text again."""
_MOST_TRIES = 60
_LONGEST_LINE = 500
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.) ")
_PLACEHOLDER = re.compile(r"<[A-Za-z][^<>]{0,60}>|\$?\{\{[^{}]{1,60}\}\}|\$\{\w+\}|…")
_ELLIPSIS = re.compile(r",\s*\.\.\.(?=\s*[,)}\]])|^\s*\.\.\.,?\s*(?:#.*)?$|(?<=[({])\s*\.\.\.\s*,")


@dataclass(frozen=True)
class Repaired:
    text: str
    tree: ast.Module | None
    lost: tuple[int, ...] = ()
    problem: str = ""


def repair(text: str) -> Repaired:
    lines = text.split("\n")
    lost: set[int] = set()
    problem = ""
    result = _parse(lines)
    tries = min(_MOST_TRIES, _MOST_PARSED // (len(text) + 1))
    while isinstance(result, SyntaxError) and result.lineno and tries > 0:
        error, at = result, min(result.lineno, len(lines)) - 1
        for mended in _mendings(lines, at, error.msg):
            tries -= 1
            result = _parse(mended)
            if not isinstance(result, SyntaxError) or (result.lineno or 0) > at + 1 or _is_next(error, result):
                lines = mended
                break
        else:
            problem = problem or error.msg
            at = next((one for one in range(at, -1, -1) if lines[one].strip()), at)
            indent, code = _split(lines[at])
            # First as a head or a statement, which keeps the lines around it valid. If that fails too, as nothing.
            filler = "" if at in lost else "if ...:" if code.endswith(":") else "..."
            lines[at] = indent + filler
            lost.add(at)
            tries -= 1
            result = _parse(lines)
    if isinstance(result, SyntaxError):
        return Repaired(text, None, problem=problem or result.msg)
    return Repaired("\n".join(lines), result, tuple(sorted(at + 1 for at in lost)), problem)


def _parse(lines: list[str]) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines))
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("it is not text, or is nested too deeply")


def _is_next(error: SyntaxError, new: SyntaxError) -> bool:
    """Say whether a mending removed a fault that had hidden an earlier one, as the tokenizer's do."""
    return (new.lineno or 0) < (error.lineno or 0) and "never closed" not in new.msg and error.msg != "invalid syntax"


def _split(line: str) -> tuple[str, str]:
    """Return a line's indent, and its code without a plain comment."""
    code = line.lstrip()
    before = code.partition("#")[0]
    return line[: len(line) - len(code)], (
        before if before.count('"') % 2 == before.count("'") % 2 == 0 else code
    ).rstrip()


def _mendings(lines: list[str], at: int, message: str) -> Iterator[list[str]]:
    def with_line(number: int, new: str) -> list[str]:
        return [*lines[:number], new, *lines[number + 1 :]]

    indent, code = _split(lines[at])
    if code.startswith(">>> "):  # a transcript, whose other lines are output
        yield [*lines[:at], *(line.lstrip()[4:] if _PROMPT.match(line) else "" for line in lines[at:])]
    if head := re.search(r"expected an indented block.* line (\d+)", message):
        for number in range(int(head[1]) - 1, at + 1):
            if (parts := _split(lines[number]))[1].endswith(":"):
                yield with_line(number, "".join(parts) + " ...")
                break
    if "unexpected indent" in message or "unindent does not match" in message:
        ends = (one for one in range(at, len(lines)) if lines[one].strip() and not lines[one].startswith(indent))
        end = next(ends, len(lines))
        earlier = next((_split(one)[0] for one in lines[:at][::-1] if _split(one)[1] and _split(one)[0] < indent), "")
        yield [*lines[:at], *(earlier + one.removeprefix(indent) for one in lines[at:end]), *lines[end:]]
    if opened := re.match(r"'(.)' was never closed", message):
        yield with_line(at, indent + code + _CLOSERS[opened[1]])
        yield with_line(len(lines) - 1, "".join(_split(lines[-1])) + _CLOSERS[opened[1]])
    for number in range(at, max(at - 3, -1), -1):  # the fault after a `...` is reported at the closing bracket
        if len(lines[number]) < _LONGEST_LINE and (new := _ELLIPSIS.sub("", lines[number])) != lines[number]:
            yield with_line(number, new)
    if len(code) > _LONGEST_LINE:
        return
    if (new := _PLACEHOLDER.sub("placeholder", code)) != code:
        yield with_line(at, indent + new)
    if re.match(r"(?:async def|def|class) ", code) or code.startswith(")"):
        yield with_line(
            at, indent + code.replace("(...)", "(*_)") + ("" if ":" in code[code.rfind(")") :] else ": ...")
        )
    if code.startswith("elif "):
        yield with_line(at, indent + code[2:])
    if re.match(r"(?:else|finally|except\b.*|case .*|try):$", code):
        yield with_line(at, f"{indent}if ...:")
    if code.startswith("@"):  # with nothing to decorate
        yield with_line(at, indent + code[1:])
    if code.startswith("."):  # a method without its object
        yield with_line(at, f"{indent}placeholder{code}")
    if code.startswith(("//", "%")):
        yield with_line(at, "")
    if re.match(r"""(["'])[^"']*\1\s*:.*[^\[{(]$""", code):  # one entry of a table
        yield with_line(at, f"{indent}{{{code}}}")
