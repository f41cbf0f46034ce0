"""Plausible arguments for a script, from the usage message or the error that it printed."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from bellglass.subjects.skill.commands.placeholders import SAMPLE_DATE, SAMPLE_URL, sample_value
from bellglass.subjects.skill.exercising.running.outcome import Outcome

Fields = tuple[tuple[str, int | tuple[()]], ...]
"""Columns or keys that a script asked for, each with a number or an empty list."""

MOST_CHOICES = 32
_USAGE = re.compile(r"usage:[ \t]*\n?(.*(?:\n {8,}(?!python|node|bash|\S+\.\w+ )\S.*)*)", re.IGNORECASE)
_PART = re.compile(r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]|<[^<>]*>|\{[^{}]*\}|\([^()]*\)|\S+")
_KINDS = re.compile(r"pdf|docx|xlsx|pptx|csv|json|yaml|png|wav")
_MISSING_OPTION = re.compile(r"(?:Missing|required) option '(?:-\w, )?(--?[\w-]+)", re.IGNORECASE)
_COMMANDS = re.compile(r"^(?:Available )?(?:sub)?commands:\n((?: +\S.*\n?)+)", re.IGNORECASE | re.MULTILINE)
_CHOICES = re.compile(r"(?:choose from|one of:?|Allowed choices are) [\[({]?['\"]?([\w.-]+)")
_NO_FILE = re.compile(
    r"(?:No such file or directory|ENOENT)[^'\n]*'([^'\n]+)'|([\w./-]+)'?: No such file"
    r"|([\w./-]+\.\w+)'? (?:not found|does not exist)|No ([\w.-]+\.\w+) found|not found: ([\w./-]+)"
)
_AS_A_LIBRARY = re.compile(r"\b(?:run|executed?|invoked?|called) directly\b")
_WANTED = {
    r"\b(?:int|integer|float|number|numeric|digits?|NaN|BigInt|Decimal|arithmetic)\b|Illegal number": ("1",),
    r"isoformat|time data|\bdate\b|YYYY|Invalid time value": (SAMPLE_DATE,),
    r"\bURL\b|MissingSchema|InvalidSchema": (SAMPLE_URL,),
    r"Not ?a ?directory|ENOTDIR|(?<!file or )\b(?:directory|folder)\b|FileExistsError": ("input-dir",),
    r"JSON|Expecting value": ("input.json", "{}"),
    r"No such file|ENOENT|not found|not exist|Is a directory": ("input.txt", "input-dir"),
}
_OURS = re.compile(r"sample|(?:in|out)put(?:\.\w+|-dir)")


@dataclass(frozen=True)
class Call:
    """One way to start a script."""

    arguments: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Those that get a sample value."""
    files: tuple[str, ...] = ()
    """Inputs that it looks for by itself."""
    fields: Fields = ()
    imported: bool = False
    """It is a Python module that refuses to be the main program."""

    def with_arguments(self, arguments: tuple[str, ...]) -> Self:
        return replace(self, arguments=arguments)


def from_usage(output: str, given: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    """Return argument lists to try, one for each subcommand. `given` are the arguments that led to this message."""
    if option := _MISSING_OPTION.search(output):
        return [(*given, option[1], sample_value(option[1]))]
    output = output.rpartition("AssertionError: ")[2]  # its traceback has the message too, in quotes
    usage = _USAGE.search(output)
    if not usage:
        return []
    if listed := _COMMANDS.search(output):
        indent = len(listed[1]) - len(listed[1].lstrip())
        return [(name,) for name in re.findall(rf"^ {{{indent}}}([a-z][\w-]*)", listed[1], re.MULTILINE)]
    # A hand-written message often gives each subcommand a line.
    program = re.search(r"\S+\.\w+(?= )", usage[1])
    more = (
        re.findall(rf"^ +(?:\w+ )?({re.escape(program[0])} .*)", output[usage.end() :], re.MULTILINE) if program else []
    )
    return list(dict.fromkeys(arguments for line in (usage[1], *more) for arguments in _from_line(line)))


def corrections(call: Call, outcome: Outcome, source: str) -> Iterator[Call]:
    """Yield calls that may get past an error, the likeliest first."""
    said, arguments = outcome.note, call.arguments
    if _AS_A_LIBRARY.search(said) and "__name__" in source:
        yield replace(call, imported=True)
    for name in re.findall(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b|(?<=')[A-Z]{3,}(?=')", said):
        looked_up = rf"(?:environ|getenv|env\b|ENV\b|\$)[^\n]{{0,12}}\b{name}\b"
        if name not in call.variables and re.search(looked_up, source):
            yield replace(call, variables=(*call.variables, name))
    if (key := re.fullmatch(r"KeyError: '([\w -]{1,60})'", said)) and key[1] not in (*dict(call.fields), *arguments):
        yield replace(call, fields=(*call.fields, (key[1], 1)))
    if call.fields and re.search(r"'int' (?:object is not iterable|has no len)", said):
        yield replace(call, fields=(*call.fields[:-1], (call.fields[-1][0], ())))
    if outcome.too_few_arguments and arguments:
        yield call.with_arguments((*arguments, "sample"))
    if "too many values to unpack" in said:
        yield call.with_arguments(arguments[:-1])
    for name in map("".join, _NO_FILE.findall(outcome.output)[-1:]):
        if name not in (*call.files, *arguments) and "." in name:
            inside = [f"input-dir/{name}"] if "/" not in name and "input-dir" in arguments else []
            yield replace(call, files=(*call.files, name, *inside))
    values = [value for sign, fitting in _WANTED.items() if re.search(sign, said, re.IGNORECASE) for value in fitting]
    values = _CHOICES.findall(outcome.output)[-1:] or values
    blamed = [at for at, word in enumerate(arguments) if re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", said)]
    ours = [at for at, word in enumerate(arguments) if _OURS.fullmatch(word)]
    places = [at for at in blamed if not arguments[at].startswith("-")] or ours
    for value in values:
        yield from (call.with_arguments((*arguments[:at], value, *arguments[at + 1 :])) for at in places)
    yield from map(call.with_arguments, _with_other_files(arguments, said, source))
    # After a crash, a blind guess that ends well has most often just found nothing to work on.
    for value in () if values or outcome.died else ("1", "input-dir"):
        yield call.with_arguments(tuple(value if at in ours else word for at, word in enumerate(arguments)))


def _from_line(line: str) -> list[tuple[str, ...]]:
    parts = _PART.findall(re.split(r" +(?:#|- )", line[:2000])[0])
    while parts and re.fullmatch(r"python[\d.]*|node|bash|sh|uv|run|npx|-m", parts[0]):
        parts.pop(0)
    parts = parts[1:]
    # Hand-written messages often bracket every argument, needed or not.
    all_bracketed = all(part.startswith("[") for part in parts)
    lists: list[tuple[str, ...]] = [()]
    previous = ""
    for part in parts:
        values = _values(part, previous, all_bracketed)
        lists = [(*start, *value) for start in lists for value in values][: MOST_CHOICES + 1]
        previous = part
    return [arguments for arguments in lists if arguments]


def _with_other_files(arguments: tuple[str, ...], said: str, source: str) -> list[tuple[str, ...]]:
    """Swap our plain text files for the kind that the error, or else the script's source, speaks of most."""
    kinds = Counter(_KINDS.findall(said.lower()) or _KINDS.findall(source.lower()))
    if not kinds or not {"input.txt", "output.txt"} & set(arguments):
        return []
    suffix = kinds.most_common(1)[0][0]
    return [tuple(re.sub(r"^(input|output)\.txt$", rf"\1.{suffix}", word) for word in arguments)]


def _values(part: str, previous: str, all_bracketed: bool) -> list[tuple[str, ...]]:
    inner = part.strip("[]<>{}()")
    if part.startswith("[") and (not all_bracketed or inner.startswith("-") or inner.lower() in ("options", "flags")):
        return [()]
    if not inner.strip(".|"):
        return [()]
    if part.startswith("(") and inner.startswith("-"):  # argparse's exclusive options
        return [tuple(map(_value, choice.split())) for choice in inner.split("|")]
    if re.fullmatch(r"[\w-]+(?: ?[,|] ?[\w-]+)+", inner) or part.startswith("{"):
        choices: list[tuple[str, ...]] = [(choice.strip(),) for choice in re.split(r"[,|]", inner)]
        return choices[:1] if previous.startswith("--") else choices
    if part.startswith("-"):
        flag, equals, name = part.partition("=")
        return [(flag + equals + sample_value(name) if equals else flag,)]
    value = sample_value(f"{previous if previous.startswith('--') else ''} {inner}")
    # A bare word that asks for nothing we know may be a subcommand.
    return [(part if value == "sample" and part.isalpha() and part.islower() else value,)]


def _value(word: str) -> str:
    return word if word.startswith("-") else sample_value(word)
