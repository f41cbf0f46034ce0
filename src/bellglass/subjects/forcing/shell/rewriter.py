"""Shell code's rewriting, runtime and passes.

A shell cannot fork and go on, so the driver starts a source again and again. The first run follows the ordinary path,
and each later one takes sides that no run has taken. The last calls what nobody called.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bellglass.record.forcing import LOG, MARKS, STAND_IN, STATE
from bellglass.sandbox.protocol import Node
from bellglass.subjects.forcing.language import (
    HANDED,
    STAND_IN_PROGRAM,
    Pass,
    Rewritten,
    Setting,
    Source,
    Start,
    unparsed,
)
from bellglass.subjects.forcing.shell.commands import FOLDER
from bellglass.subjects.forcing.shell.compounds import Program
from bellglass.subjects.forcing.shell.parsing import names_in, parse
from bellglass.subjects.forcing.shell.tables import table
from bellglass.subjects.forcing.trees import TOO_HARD, TooHardError, deadline_for

_RUNTIME = Path(__file__).with_name("runtime")
# A lone line such as `Second way (faster)` is a syntax error to every shell, so it is no code.
_PROSE = re.compile(
    r"(?!(?:if|while|until|for|case|select|time|coproc|function)\s)"
    r"\w[\w%:.,/ -]*+(?<= )\(\w[\w%:.,/ ()-]*+"
)
_MOST_PASSES = 3
_MOST_STARTS = 40
_LONGEST_PLAN = 100 << 10
_LOAD = (
    'case ${{_bg_ready-}} in "$$") ;; *) [ -n "${{BASH_VERSION-}}" ] || exec bash "$0" "$@"; '
    ". {folder}/runtime;; esac; _bg_load {number}; "
)


def rewrite(source: Source, number: int) -> Rewritten:
    if not source.place and _PROSE.fullmatch(source.text):
        return Rewritten(())
    try:
        read = Program(source, number)
    except TooHardError:
        return unparsed(source, TOO_HARD)
    files = []
    if source.place and read.statements:
        code, known = _code_and_table(read, number)
        head = re.match(rb"(?:[ \t]*+(?:#.*+)?\n)*+", code)
        at, load = head.end() if head else 0, _LOAD.format(folder=FOLDER, number=number).encode()
        files += [Node(f"{FOLDER}/{number}.table", content=known), Node(f"{FOLDER}/{number}.code", content=code)]
        files.append(Node(source.place, mode=0o755, content=code[:at] + load + code[at:]))
    if read.commands.reads_itself:
        files.append(Node(f"{FOLDER}/{number}.original", content=source.text.encode(errors="replace")))
    return Rewritten(
        tuple(one.lines for one in read.statements),
        tuple(files),
        read.straight and not read.commands.computes_code,
        f"line {min(read.unread)} does not parse" if read.unread else "",
        tuple(read.commands.embedded),
    )


def runtime(setting: Setting) -> Iterable[Node]:
    places = shlex.join(source.place for source in setting.sources if source.place)
    constants = (
        f"_bg_folder={FOLDER} _bg_state={STATE} _bg_log={LOG} _bg_marks={MARKS} _bg_stand_in={STAND_IN}\n"
        f"_bg_handed={HANDED} _bg_force={'1' * setting.force} _bg_scripts=({places})\n"
    ).encode()
    parts = (
        _RUNTIME.joinpath(f"{name}.sh").read_bytes() for name in ("branches", "commands", "handing", "ending", "start")
    )
    yield Node(f"{FOLDER}/runtime", content=constants + b"".join(parts))
    yield Node(f"{FOLDER}/driver", content=constants + _RUNTIME.joinpath("driver.sh").read_bytes())
    yield Node(f"{FOLDER}/{STAND_IN}", mode=0o755, content=STAND_IN_PROGRAM)
    yield Node(f"{STATE}/programs", "dir", 0o755)
    # Most commands need no pass, and every file here is looked at after every step.
    for number, source in enumerate(setting.sources):
        if source.language == "shell" and not source.place and _can_gain(setting, number, 0):
            with suppress(TooHardError):
                yield from _command_files(source, number)


def passes(starts: Sequence[Start], setting: Setting) -> Iterator[Pass]:
    """Later passes are for what the runs of one pass kept from each other, by changing files or using up its time."""
    for turn in range(_MOST_PASSES if setting.force else 1):
        before = sum(setting.missed(number) for number in {start.source for start in starts})
        waiting = [start for start in starts if _can_gain(setting, start.source, turn)]
        for at in range(0, len(waiting), _MOST_STARTS):
            batch = waiting[at : at + _MOST_STARTS]
            plan = "\n".join(_plan(batch, setting, turn))
            yield Pass(batch, ("bash", f"{FOLDER}/driver"), {"_BG_PLAN": plan}, 20.0 + len(batch))
        if before == sum(setting.missed(number) for number in {start.source for start in starts}):
            return


def _can_gain(setting: Setting, number: int, turn: int) -> bool:
    """What does not parse would only be missed again."""
    problem = setting.rewritten[number].problem
    refused = problem == TOO_HARD or setting.sources[number].problem
    return bool(setting.missed(number)) and not refused and not (turn and problem)


def _plan(starts: Sequence[Start], setting: Setting, turn: int) -> Iterator[str]:
    """Yield the driver's orders: every ordinary run first, since forced ones leave files behind."""
    yield shlex.join(("unset", "-v", "_BG_PLAN", *starts[0].env))
    first = {start.source: start for start in reversed(starts)}
    orders = [] if turn else [("ordinary", start) for start in starts]
    if setting.force:
        orders += (("forced", start) for start in reversed(first.values()))
    for order, start in orders:
        source, rewritten = setting.sources[start.source], setting.rewritten[start.source]
        if (
            order == "forced"
            and not turn
            and not source.place
            and rewritten.straight
            and len(rewritten.statements) == 1
        ):
            continue
        options = start.interpreter[1:] if start.interpreter[:1] != ("zsh",) else ()
        command = (*options, source.place, *start.arguments) if source.place else ()
        variables = (f"{name}={value}" for name, value in start.env.items())
        feed = start.feed.decode(errors="replace").replace("\0", "")
        line = shlex.join((order, str(start.source), feed, *variables, "--", *command))
        if len(line.encode(errors="replace")) < _LONGEST_PLAN // len(orders):
            yield line
        else:
            yield shlex.join((order, str(start.source), "", "--", *filter(None, [source.place])))


def _code_and_table(read: Program, number: int) -> tuple[bytes, bytes]:
    # Beside a line that the parser could not read, what looks like a statement may be text, and must not run by itself.
    statements = [replace(one, span=None) for one in read.statements] if read.unread else read.statements
    code, offsets = read.text.spliced([offset for one in statements for offset in one.span or ()])
    return code, table(number, statements, read.branches, offsets)


def _command_files(source: Source, number: int) -> Iterator[Node]:
    read = Program(source, number)
    code, known = _code_and_table(read, number)
    earlier = b""
    with suppress(TooHardError):
        earlier = Program(replace(source, text=_needed(source), prelude=""), number, counted=False).text.spliced([])[0]
    values = {"_bg_prelude": earlier, f"_bg_code[{number}]": code}
    known += "".join(
        f"\n{name}={shlex.quote(value.decode(errors='replace'))}" for name, value in values.items()
    ).encode()
    yield Node(f"{FOLDER}/{number}.table", content=known)
    original = source.text.encode(errors="replace")[:_LONGEST_PLAN].replace(b"\0", b"")
    yield Node(f"{FOLDER}/{number}.original", content=original)


def _needed(source: Source) -> str:
    """Return the prelude without the commands whose variables are not used, since it runs before every run."""
    prelude, kept = source.prelude.encode(errors="replace"), []
    root = parse(prelude, deadline_for(prelude)).root
    if root.has_error:
        return source.prelude
    used = names_in(source.text.encode(errors="replace"))
    for node in reversed(root.named_children):
        code = prelude[node.start_byte : node.end_byte]
        assigned = {name.decode() for name in re.findall(rb"\b(\w+)\+?=", code)}
        only_for_itself = node.type == "command" and assigned and not re.match(rb"(?:cd|set|alias|eval|read)\b", code)
        prepares = node.type == "function_definition" or not assigned or re.search(rb"\b(?:export|cd)\b", code)
        if not only_for_itself and (prepares or assigned & used or not re.search(rb"\$\(|`|\n|[;|&]", code)):
            kept.append(code)
            used |= names_in(code)
    return b"\n".join(reversed(kept)).decode(errors="replace")
