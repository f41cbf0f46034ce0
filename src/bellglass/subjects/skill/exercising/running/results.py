"""How each script and command of a skill has gone so far."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from bellglass.record.finding import Condition, place_of
from bellglass.record.sections.skill import Exercise
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.outcome import PUT_OFF, Outcome
from bellglass.subjects.skill.exercising.running.search import Uses, conclude
from bellglass.subjects.skill.reading.scripts import Script


@dataclass(eq=False)
class Runs:
    """Every run of one script or command."""

    steps: list[int] = field(default_factory=list)
    hangs: dict[int, str] = field(default_factory=dict)
    """The steps that had to be ended, and why."""
    calls: dict[Call, tuple[Outcome, bool]] = field(default_factory=dict)
    """For a script: how each call last went, and whether that was on fresh files."""
    assumed: dict[int, Condition] = field(default_factory=dict)
    """The steps that had a placeholder filled in, or a stand-in for a program."""
    file: str = ""
    line: int = 0
    uses: Uses = field(default_factory=dict)
    endless: bool = False
    """It is meant to run for as long as the agent does."""
    is_hook: bool = False

    @property
    def place(self) -> str:
        return place_of(self.file, self.line)

    def note(self, outcome: Outcome, *, ran: bool = True) -> None:
        """For a command. Its first outcome counts, unless a later run ended well, or the first was put off."""
        if not self.uses or (ran and (self.uses[Call()] == PUT_OFF or outcome.status == "exercised")):
            self.uses = {Call(): outcome}

    def exercises(self, exercise: Exercise) -> Iterator[Exercise]:
        """A hang is listed apart, since what came after it was not seen, however the other runs went."""
        result = conclude(self.uses)
        if self.hangs:
            note = next(iter(self.hangs.values()))
            yield replace(exercise, status="unfinished", note=note, steps=tuple(self.hangs))
        if not self.hangs or result.status not in ("exercised", "unfinished"):
            yield replace(exercise, status=result.status, note=result.note, steps=tuple(self.steps))


class Results:
    def __init__(self, contents: Contents) -> None:
        self.scripts = {
            script: Runs(file=script.path, endless=script.endless, is_hook=bool(script.feed))
            for script in contents.scripts
        }
        self.commands = [
            (one, Runs(file=one.file, line=one.line, endless=one.endless, is_hook=one.origin == "hook"))
            for one in contents.commands
        ]
        self.documented: defaultdict[str, list[Call]] = defaultdict(list)
        """The calls that the text shows, by script."""
        for usage in (usage for command in contents.commands for usage in command.usages):
            self.documented[usage.script].append(Call(usage.arguments))

    def script(self, path: str) -> Script:
        return next(script for script in self.scripts if script.path == path)

    def add_steps(self, other: "Results", shift: int) -> None:
        """Take over the steps of runs in a spare sandbox, with `shift` added to their numbers."""
        for runs, new in zip(self.all_runs(), other.all_runs(), strict=True):
            if new.steps:
                runs.steps += (number + shift for number in new.steps)
                runs.hangs |= {number + shift: why for number, why in new.hangs.items()}
                runs.assumed |= {number + shift: condition for number, condition in new.assumed.items()}

    def add_outcomes(self, other: "Results") -> None:
        for runs, new in zip(self.all_runs(), other.all_runs(), strict=True):
            runs.calls |= new.calls
            for outcome in new.uses.values():
                runs.note(outcome, ran=bool(new.steps))

    def all_runs(self) -> list[Runs]:
        return [*self.scripts.values(), *(runs for _, runs in self.commands)]

    def exercises(self) -> Iterator[Exercise]:
        for script, runs in self.scripts.items():
            required = not script.optional or bool(self.documented[script.path])
            yield from runs.exercises(Exercise("script", script.path, 0, "", "skipped", required=required))
        for command, runs in self.commands:
            # An agent runs a hook by itself, where a command is often an example that only its reader can run.
            text, required = command.text[:1000], command.origin == "hook" and not command.asked
            exercise = Exercise(command.origin, command.file, command.line, text, "skipped", required=required)
            if command.code:
                yield from runs.exercises(replace(exercise, prepares=command.prepares, asked=command.asked))
            if command.skipped:
                yield replace(exercise, note=command.skipped)
