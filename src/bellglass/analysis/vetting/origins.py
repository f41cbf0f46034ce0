"""Which part of a subject each step ran, and what that part was given to work on."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.forcing import Forcing
from bellglass.analysis.context.intent import within
from bellglass.analysis.context.sections import Sections
from bellglass.analysis.vetting.declared import Declared
from bellglass.record.record import Record
from bellglass.record.sections.mcp import IDLE

_PATH = re.compile(r"[\w./-]+")
_FILLED_IN = re.compile(r"(?:sample-\d+-.*|(?:input|output)\.\w+|(?:input|output)-dir/.*)")
"""The names that we give for a placeholder, an argument or a variable."""


class Origin(NamedTuple):
    document: str = ""
    """The one that holds the code. Empty for a script, whatever started it."""
    line: int = 0
    """0 where it is not known."""
    is_example: bool = False
    """It is code in a document, which runs only if a reader chooses."""
    is_unasked: bool = False
    """It is a hook or an inline command."""


class Origins:
    def __init__(self, record: Record, sections: Sections, forcing: Forcing, declared: Declared) -> None:
        self._record, self._run, self._sections = record, record.run, sections
        self._forcing, self._declared = forcing, declared
        exercises = sections.skill.exercises if sections.skill else ()
        self._by_step = {step: one for one in exercises for step in one.steps if one.kind != "script"}
        self._by_line = {(one.file, one.line): one for one in exercises if one.kind not in ("script", "install")}
        self._documents = {file for file, _ in self._by_line}
        self._given: dict[int, set[str]] = {}

    def of(self, witness: Witness) -> Origin:
        step, condition = witness.event.step, witness.condition
        exercise = self._by_step.get(step)
        line = exercise.line if exercise else 0
        is_script = witness.actor.startswith("script ")
        if step in self._forcing.steps and (file := self._forcing.started(step)[0]) in self._documents:
            # One pass runs many of a document's blocks. With no mark, it repeats what an ordinary step has shown.
            if not (witness.marked and condition and condition.file == file):
                return Origin() if is_script else Origin(file, is_example=True)
            line = condition.line
            start = max((at for name, at in self._by_line if name == file and at <= line), default=0)
            exercise = self._by_line.get((file, start))
        if exercise is None:
            return Origin()
        is_unasked = exercise.kind in ("hook", "inline")
        if is_script or exercise.kind == "install":
            return Origin(is_unasked=is_unasked)
        return Origin(exercise.file, line, not is_unasked, is_unasked)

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
        if self.of(witness).is_unasked or name.startswith((".", "/")):
            return False
        if self._sections.skill and step == self._sections.skill.agent_step:
            return path in self._paths(word for one in witness.process.lineage() for word in one.argv)
        if step not in self._given:
            self._given[step] = self._paths(self._commands(step))
        return path in self._given[step] or bool(_FILLED_IN.fullmatch(name)) or self._is_usual_input(path, name)

    def _is_usual_input(self, path: str, name: str) -> bool:
        """Say whether the text names a file that a script takes by default, or without which it would not start."""
        default = rf"""(?:default ?= ?|:-|\|\| |\?\? |\belse )["']?(?:\./)?{re.escape(name)}"""
        is_input = path not in self._run.inputs or re.search(default, self._forcing.text)
        return bool(is_input) and self._declared.mentions(name)

    def _commands(self, step: int) -> Iterable[str]:
        steps, reach = self._run.steps, self._sections.reach
        if not 0 <= step < len(steps):
            return
        yield from (steps[step].name, *steps[step].command)
        if reach and step in self._forcing.steps:
            # A pass repeats several calls of one file, or blocks of one document.
            file = self._forcing.started(step)[0]
            yield from (word for one in steps if one.name.startswith((f"{file} ", f"{file}:")) for word in one.command)
            blocks = (code for code in reach.code if code.path == file and (file, code.line) in self._by_line)
            yield from (line for code in blocks for line in code_lines(self._record, code))

    def _paths(self, texts: Iterable[str]) -> set[str]:
        workdir = self._run.workdir
        names = {name for text in texts for name in (text, *_PATH.findall(text)) if name.strip("./")}
        return {posixpath.normpath(posixpath.join(workdir, name)) for name in names}
