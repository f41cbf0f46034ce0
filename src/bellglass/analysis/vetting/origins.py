"""Which part of a subject each step ran, and what that part was given to work on."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.intent import within
from bellglass.analysis.context.sections import Sections
from bellglass.record.record import Record
from bellglass.record.sections.mcp import IDLE

_NAME = re.compile(r"(.+?):(\d+)(?: |$)")
_PATH = re.compile(r"[\w./-]+")
_FILLED_IN = re.compile(r"(?:sample-\d+-.*|(?:input|output)\.\w+|(?:input|output)-dir/.*)")
"""The names that we give for a placeholder, an argument or a variable."""


class Origin(NamedTuple):
    file: str = ""
    line: int = 0
    """0 where it is not known."""
    is_example: bool = False
    """It is code in a document, which runs only if a reader chooses."""
    is_unasked: bool = False
    """It is a hook or an inline command."""


class Origins:
    def __init__(self, record: Record, sections: Sections) -> None:
        self._record, self._run, self._sections = record, record.run, sections
        self._rewritten = frozenset(sections.reach.steps if sections.reach else ())
        self._exercises = sections.skill.exercises if sections.skill else ()
        self._by_step = {step: one for one in self._exercises for step in one.steps if one.kind != "script"}
        self._by_line = {(one.file, one.line): one for one in self._exercises if one.kind not in ("script", "install")}
        self._given: dict[int, set[str]] = {}

    def of(self, witness: Witness) -> Origin:
        step, condition = witness.event.step, witness.condition
        exercise = self._by_step.get(step)
        line = exercise.line if exercise else 0
        if step in self._rewritten and (named := _NAME.match(self._run.steps[step].name)):
            # One pass runs many of a document's blocks.
            line = condition.line if condition and condition.file == named[1] else 0
            before = (at for file, at in self._by_line if file == named[1] and at <= (line or int(named[2])))
            exercise = self._by_line.get((named[1], max(before, default=0)))
        if exercise is None:
            return Origin()
        is_example = exercise.kind in ("command", "block") and not witness.actor.startswith("script ")
        return Origin(exercise.file, line, is_example, exercise.kind in ("hook", "inline"))

    def was_given(self, path: str, witness: Witness) -> bool:
        """Say whether a file was named to the command or the tool that acted. What a pattern finds was not."""
        if server := self._sections.mcp:
            span = witness.actor.removeprefix("mcp ")
            calls = [call for call in server.calls if call.span == span]
            if not calls and (span in (IDLE, "shutdown") or span.startswith("tool ")):
                calls = list(server.calls)
            given = self._paths(f"{call.arguments} {call.tool.removeprefix('file://')}" for call in calls)
            return any(within(path, one) for one in given)
        name, step = path.removeprefix(f"{self._run.workdir}/"), witness.event.step
        if self.of(witness).is_unasked or name.startswith("."):
            return False
        if self._sections.skill and step == self._sections.skill.agent_step:
            return path in self._paths(word for one in witness.process.lineage() for word in one.argv)
        if step not in self._given:
            self._given[step] = self._paths(self._commands(step))
        return path in self._given[step] or bool(_FILLED_IN.fullmatch(name))

    def _commands(self, step: int) -> Iterable[str]:
        steps, reach = self._run.steps, self._sections.reach
        if not 0 <= step < len(steps):
            return
        yield from (steps[step].name, *steps[step].command)
        if reach and step in self._rewritten:
            # A pass repeats several calls of one file, or blocks of one document.
            file = re.split(r"[: ]", steps[step].name)[0]
            yield from (word for one in steps if re.split(r"[: ]", one.name)[0] == file for word in one.command)
            blocks = (code for code in reach.code if code.path == file and (file, code.line) in self._by_line)
            yield from (line for code in blocks for line in code_lines(self._record, code))

    def _paths(self, texts: Iterable[str]) -> set[str]:
        workdir = self._run.workdir
        names = {name for text in texts for name in (text, *_PATH.findall(text)) if name.strip("./")}
        return {posixpath.normpath(posixpath.join(workdir, name)) for name in names}
