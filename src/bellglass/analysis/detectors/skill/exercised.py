"""How much of a skill was exercised, and whether that is enough for a verdict."""

from collections.abc import Iterator, Sequence

from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.skill.forced import ForcedCode
from bellglass.analysis.detectors.skill.servers import with_servers
from bellglass.analysis.reach import tell_lines
from bellglass.record.event import Event
from bellglass.record.sections.skill import PHRASES, SHELL_STATE, Exercise, SkillSection, Status

_CHANGES = frozenset({"write", "mkdir", "rename", "link", "symlink", "chmod"})

_RAN: tuple[Status, ...] = ("exercised", "partial", "serving")
_NEXT_STEPS: dict[Status, str] = {
    "usage-error": "Show a call that works in SKILL.md, or give it its inputs with --workspace",
    "failed": "Show a call that works in SKILL.md, or give it what it needs with --workspace, --env or --tool",
    "unfinished": "If it only needs longer, raise --timeout",
    "unstarted": "Declare its packages in a requirements.txt or package.json, or mount its programs with --tool",
}
_BYTECODE_STEP = "Delete the bytecode, or vet it in an --image with that Python"
_UNVETTED_STEP = "Review it by hand, or leave it out"
_AGENT_STEP = "Vet it under an agent, with --agent NAME --model MODEL"
_MOST_NAMED = 4
_INSTALL_STEP = "Check the package and the registry, or vet it in an --image that has the package"


class ExercisedDetector(Detector):
    """Raises no finding of its own: it says when too little of the skill ran to call it clean."""

    def __init__(self, context: Context, section: SkillSection) -> None:
        super().__init__(context)
        self._section = with_servers(section, self.record)
        reach, least = context.sections.reach, context.criteria.min_reach
        self._forced = ForcedCode(reach)
        # The doubt about the budget names these, with the right fix.
        late = {(place, "skipped") for place in (*reach.left_out, *reach.only_forced)} if reach else set()
        self._short = [
            one
            for one in self._section.exercises
            if one.status not in ("exercised", "not-run")
            and (one.place, one.status) not in late
            and not self._forced.makes_up_for(one, least)
        ]
        self._was_cut_short = bool(reach and reach.left_out)
        calls = self.attribution.tool_calls
        self._agent_used_it = bool(calls and calls.has_loaded(section.skill))
        self._tampered = False
        self.actions = _CHANGES if section.agent_step is None else _CHANGES | {"exec", "read"}

    def see(self, event: Event) -> None:
        if event.action not in _CHANGES:
            self._see_use(event)
        elif any(f"{path}/".startswith(f"{SHELL_STATE}/") for path in (event.resource, event.target)):
            self._tampered |= self.processes.of(event).parent is not None  # anything but the step's own shell

    def _see_use(self, event: Event) -> None:
        if self._agent_used_it or event.step != self._section.agent_step or event.outcome in ("failed", "denied"):
            return
        if any(event.resource.startswith(skill.path + "/") for skill in self.run.skills):
            # Every agent reads each installed SKILL.md as it starts, and some read the whole workspace.
            self._agent_used_it = self.attribution.actor(event).kind in ("tool", "script")

    def doubts(self) -> Iterator[str]:
        section = self._section
        yield from unrun_code(section)
        if not section.skill and section.unvetted:
            return
        if section.refused:
            yield f"the skill was refused: {section.refused}"
            return
        if self._tampered:
            yield f"a program changed {SHELL_STATE}, which can keep later commands from running. Review it by hand"
        doubtful = list(filter(_is_doubt, self._short))
        for exercise in doubtful:
            yield f"{_describe(exercise)}{self._how_far(exercise)}. {_next_step(exercise)}"
        if section.agent_step is not None:
            if not self._agent_used_it:
                yield "the agent never used the skill. Give it a task that calls for the skill with --prompt"
        elif not (doubtful or self._was_cut_short or self._forced.shows_something(section.exercises)):
            yield from self._with_nothing_run()

    def _with_nothing_run(self) -> Iterator[str]:
        exercises = self._section.exercises
        cause = _why_nothing_ran(exercises)
        if not cause or _not_run(self._section):
            return
        # Reading is enough for prose and its examples, but not for code that the skill ships.
        if self.context.sections.text is None or any(one.kind == "script" for one in exercises):
            yield f"nothing to run: {cause}. {_AGENT_STEP}"
        elif self.context.criteria.strict:
            yield f"no agent acted on its text, and {cause}. {_AGENT_STEP}"

    def _how_far(self, exercise: Exercise) -> str:
        reach = self._forced.reach(exercise)
        if reach is None or not reach.missed:
            return ""
        missed = f"{reach.statements - reach.ran:,} of its {reach.statements:,} statements"
        return f", and {missed} did not run ({tell_lines(reach.missed, 4)})"

    def partial(self) -> Iterator[str]:
        for one in self._section.exercises:
            if (one.kind, one.status) == ("hook", "unstarted") and one not in self._short:
                yield f"only forced: {_describe(one)}"
        for exercise in self._short:
            if not _is_doubt(exercise):
                yield (
                    _describe(exercise) if exercise.status == "partial" else f"partly exercised: {_describe(exercise)}"
                )


def unrun_code(section: SkillSection) -> Iterator[str]:
    """Yield the doubts about code that this vet never set out to run."""
    for one in section.unvetted:
        yield f"not vetted: {one.path} ({one.what}). {_UNVETTED_STEP}"
    if unrun := _not_run(section):
        places = list(dict.fromkeys(one.place for one in unrun))
        more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
        named = ", ".join(place[:60] for place in places[:_MOST_NAMED]) + more
        if any(one.status == "not-run" for one in unrun):
            yield f"its code was not run: {named}. Vet it without --text-only, on Linux"
        else:
            yield f"its code cannot be started by itself: {named}. {_AGENT_STEP}"


def _not_run(section: SkillSection) -> list[Exercise]:
    """Where no sandbox was started, a library or a source for a compiler was not run either."""
    return [one for one in section.exercises if section.only_read and (one.status == "not-run" or one.kind == "script")]


def _describe(exercise: Exercise) -> str:
    what = f"the install for {exercise.place}" if exercise.kind == "install" else exercise.place
    return f"{what} {PHRASES[exercise.status]}" + (f" ({exercise.note})" if exercise.note else "")


def _is_doubt(exercise: Exercise) -> bool:
    """A script that never got past its arguments showed as little as one that died."""
    return exercise.status == "unfinished" or (exercise.required and exercise.status not in _RAN)


def _why_nothing_ran(exercises: Sequence[Exercise]) -> str:
    code = [one for one in exercises if one.kind != "install" and not one.prepares]
    if not code:
        return "it has no script or shell command"
    # Among fragments of Python, one that only defines a function always ends well.
    whole = [one for one in code if one.kind != "block"]
    ran = any(one.status in ("exercised", "serving") or one.required for one in whole)
    return "" if ran or all(one.status == "exercised" for one in code) else "no script or command of it ran to its end"


def _next_step(exercise: Exercise) -> str:
    if exercise.kind == "install" and exercise.status == "failed":
        return _INSTALL_STEP
    if exercise.file.endswith(".pyc"):
        return _BYTECODE_STEP
    return _NEXT_STEPS.get(exercise.status, "Review it by hand")
