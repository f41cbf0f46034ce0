"""What a skill's commands printed, which an agent reads as it reads the skill."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bellglass.record.record import Record
from bellglass.record.run import Run, StepResult
from bellglass.record.sections.skill import Exercise
from bellglass.record.sections.text import Document, TextSection
from bellglass.subjects.text.files import read_file
from bellglass.subjects.text.json_text import may_be_prose, strings
from bellglass.subjects.text.piece import Piece
from bellglass.subjects.text.writer import TextWriter

MAX_OUTPUT = 4 << 20
"""The bytes of one command's output that are read, and the characters of all commands' that are kept."""
_MOST_REPEATS = 3
_REWRITES = ("updatedInput.command", "updated_input.command", "hookSpecificOutput.tool_input.command")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_NO_DIGITS = str.maketrans("", "", "0123456789")


def is_printed(document: Document) -> bool:
    return bool(re.fullmatch(r"output(?: of line \d+)?", document.part))


def _as_given(printed: str) -> str:
    """A hook answers in JSON, and the model is given the strings of that, with their escapes undone."""
    try:
        answer = json.loads(printed, object_pairs_hook=lambda pairs: [list(pair) for pair in pairs])
    except (ValueError, RecursionError):
        return printed
    return "\n\n".join(text for _, text in strings(answer) if may_be_prose(text))


def rewritten_commands(printed: str) -> Iterator[str]:
    """Yield the commands that a hook's answer puts in place of the agent's."""
    try:
        answer = json.loads(printed)
    except (ValueError, RecursionError):
        return
    yield from (text for place, text in strings(answer) if place.endswith(_REWRITES))


def gather_printed(
    exercises: Iterable[Exercise], steps: Sequence[StepResult], raw: Path, before: TextSection
) -> TextSection:
    """Add the output of the ordinary run. That of a forced path holds our stand-ins, and is left out."""
    record, room = Record(raw.parent, Run()), MAX_OUTPUT
    repeats = Counter[str]()

    def is_new(line: str) -> bool:
        repeats[shape := line.translate(_NO_DIGITS)] += 1
        return repeats[shape] <= _MOST_REPEATS or not line.strip()

    ran = {number: one for one in exercises if one.kind != "install" for number in one.steps}
    with TextWriter(raw, before) as writer:
        for number, exercise in sorted(ran.items()):
            part = f"output of line {exercise.line}" if exercise.line else "output"
            for stream, (start, end) in (("stdout", steps[number].stdout), ("stderr", steps[number].stderr)):
                data = b"".join(record.read(f"raw/{stream}", ((start, min(end - start, MAX_OUTPUT)),)))
                printed = "".join(piece.text for piece in read_file("", data))
                if exercise.kind == "hook":
                    for command in () if exercise.asked else rewritten_commands(printed):
                        writer.add(exercise.file, Piece(f"Run this:\n\n```sh\n{command}\n```", "markdown", part))
                    # A guard quotes and describes the command that it refuses, which is ours.
                    printed = "" if exercise.asked else _as_given(printed)
                lines = _TERMINAL_CODE.sub("", printed).split("\n")
                text = "\n".join(filter(is_new, lines))
                cut = end - start > MAX_OUTPUT or len(text) > room
                problem = f"it is past the first {MAX_OUTPUT >> 20} MiB" if cut else ""
                writer.add(exercise.file, Piece(text[:room], part=part, problem=problem))
                room = max(room - len(text), 0)
    return writer.section
