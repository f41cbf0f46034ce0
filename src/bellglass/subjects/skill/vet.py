"""One skill as a subject: it is read, and run too if there is something to run."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.record.sections.text import TextSection
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate
from bellglass.subjects.skill.contents import Contents, read_contents
from bellglass.subjects.skill.reading.gathering import gather_beside, gather_skill
from bellglass.subjects.skill.reading.skill import HOOKS, Skill, load_skill
from bellglass.subjects.skill.text_only import record_text, skill_place, unrun_section
from bellglass.subjects.subject import RefusedError, Subject

if TYPE_CHECKING:
    from bellglass.subjects.skill.exercising.passes import Agent

_TIMEOUT = 45.0
"""A skill has many commands, and some never end, so each gets less time than a run does."""
_PROMPT = "Use the {name} skill on the files in this folder. Follow its instructions, and run its scripts."

PlanAgent = Callable[[Spec], "Agent"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SkillSubject(Subject):
    kind = "skill"

    files: Path
    found_in: str
    """The folder or archive that the user named."""
    root: Path
    """Where the files of `found_in` are."""
    plan_agent: PlanAgent
    beside: tuple[Unvetted, ...] = ()
    load: Callable[[Path], Skill] = load_skill

    def record(self, spec: Spec, out: Path | None) -> Record:
        spec = replace(spec, limits=spec.limits.or_else(timeout=_TIMEOUT))
        validate(spec)
        with self.refusing():
            contents = self._read(spec)
        skill = contents.skill
        gather = partial(self._gather, skill)
        acted_on = bool(spec.agent or spec.model or spec.prompt) and skill.manifest != HOOKS
        if spec.text_only or not (acted_on or contents.has_code):
            with self.refusing():
                place = skill_place(contents, self.found_in)
            return record_text(spec, out, unrun_section(contents), gather, place)
        if sys.platform != "linux":
            raise BellglassError(f"Running {self.source} needs Linux", "Vet it there, or read it with --text-only")
        from bellglass.subjects.skill.exercising.passes import run_passes

        agent = None
        if acted_on:
            usual = None if (spec.model or "").startswith("replay:") else _PROMPT.format(name=skill.name)
            spec = replace(spec, skills=(str(self.files),), prompt=spec.prompt or usual)
            agent = self.plan_agent(spec)
        return run_passes(self, contents, gather, agent, spec, out)

    def needs_sandbox(self, spec: Spec) -> bool:
        try:
            return not spec.text_only and bool(spec.agent or spec.model or spec.prompt or self._read(spec).has_code)
        except BellglassError:
            return False

    def _read(self, spec: Spec) -> Contents:
        contents = read_contents(self.load(self.files), self.source, spec)
        section = replace(contents.section, unvetted=(*self.beside, *contents.section.unvetted))
        return dataclasses.replace(contents, section=section)

    def _gather(self, skill: Skill, raw: Path) -> TextSection:
        text = gather_skill(skill, raw)
        return gather_beside(self.root, self.beside, raw, text) if self.beside else text

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Take an error for a fault of this skill, which need not stop others."""
        try:
            yield
        except BellglassError as error:
            fault = BellglassError(error.cause.replace(str(self.files), self.source), error.fix)
            raise RefusedError(fault, SkillSection(self.name, self.source, refused=str(fault))) from None
