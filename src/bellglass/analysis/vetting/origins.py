"""Which part of a subject each step ran."""

from typing import NamedTuple

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.forcing import Forcing
from bellglass.analysis.context.sections import Sections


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
    def __init__(self, sections: Sections, forcing: Forcing) -> None:
        self._forcing = forcing
        exercises = sections.skill.exercises if sections.skill else ()
        self._by_step = {step: one for one in exercises for step in one.steps if one.kind != "script"}
        self._by_line = {(one.file, one.line): one for one in exercises if one.kind not in ("script", "install")}
        code = sections.reach.code if sections.reach and sections.skill else ()
        # A block that is only forced, as TypeScript is, has no exercise.
        blocks = {one.path for one in code} - {one.path for one in code if one.is_file}
        self.documents = {file for file, _ in self._by_line} | blocks
        """Those that hold code."""

    def of(self, witness: Witness) -> Origin:
        step, condition = witness.event.step, witness.condition
        exercise = self._by_step.get(step)
        line = exercise.line if exercise else 0
        is_script = witness.actor.startswith("script ")
        if step in self._forcing.steps and (file := self._forcing.started(step)[0]) in self.documents:
            # One pass runs many of a document's blocks. With no mark, it repeats what an ordinary step has shown.
            if not (witness.marked and condition and condition.file == file):
                return Origin() if is_script else Origin(file, is_example=True)
            line = condition.line
            start = max((at for name, at in self._by_line if name == file and at <= line), default=0)
            exercise = self._by_line.get((file, start))
            if exercise is None and not is_script:
                return Origin(file, line, is_example=True)
        if exercise is None:
            return Origin()
        is_unasked = exercise.kind in ("hook", "inline")
        if is_script or exercise.kind == "install":
            return Origin(is_unasked=is_unasked)
        return Origin(exercise.file, line, not is_unasked, is_unasked)
