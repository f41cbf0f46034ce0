"""What forced execution adds to an ordinary run that stopped short."""

import re
from collections import defaultdict
from collections.abc import Sequence

from bellglass.analysis.context.counting import count
from bellglass.analysis.reach import FileReach
from bellglass.record.sections.reach import Code, ReachSection
from bellglass.record.sections.skill import Exercise, Status

_ERRORS: tuple[Status, ...] = ("partial", "usage-error", "failed")


class ForcedCode:
    """Finds each exercise's code. It has none under `--no-force`, or in a record with no reach."""

    def __init__(self, section: ReachSection | None) -> None:
        places: defaultdict[tuple[str, int], list[Code]] = defaultdict(list)
        for code in section.code if section and section.forced else ():
            places[code.path, 0 if code.is_file else code.line].append(code)
        # A file whose shebang and suffix disagree is two scripts, of which one may be in another language.
        for other in section.unmeasured if section else ():
            places.pop((other.path, other.line), None)
        self._counts = {place: count(own) for place, own in places.items() if not any(one.problem for one in own)}
        whole = [
            path for (path, line), counted in self._counts.items() if not line and counted.ran and not counted.missed
        ]
        self._scripts = {path.rpartition("/")[2] for path in whole}
        self._modules = {path.removesuffix(".py").replace("/", ".") for path in whole if path.endswith(".py")}

    def reach(self, exercise: Exercise) -> FileReach | None:
        """Return how much of its code was reached, if it stopped short in a way that forcing makes up for."""
        counted = self._counts.get((exercise.file, exercise.line))
        if counted is None or exercise.kind == "install" or self._only_failed(exercise):
            return None
        # A pass gives a module's handlers stand-ins for the agent's shell and conversation, which hides what they do.
        if exercise.kind == "hook" and not exercise.line:
            return None
        only_forced = (exercise.kind, exercise.status) == ("script", "skipped")
        return counted if only_forced or exercise.status in (*_ERRORS, "unstarted") else None

    def makes_up_for(self, exercise: Exercise, share: float) -> bool:
        """Say whether that share of its own statements ran. What ran in other files shows nothing of this one."""
        counted = self.reach(exercise)
        return bool(counted and counted.ran and counted.ran / counted.statements >= share)

    def shows_something(self, exercises: Sequence[Exercise]) -> bool:
        idle = {(one.file, one.line) for one in exercises if one.prepares or self._only_failed(one, _ERRORS[1:])}
        return any(counted.ran for place, counted in self._counts.items() if place not in idle)

    def _only_failed(self, exercise: Exercise, statuses: Sequence[Status] = _ERRORS) -> bool:
        """Say whether it is a command that failed with nothing to force, as a line of English would."""
        counted = self._counts.get((exercise.file, exercise.line))
        if exercise.kind != "command" or exercise.status not in statuses or (counted and counted.forced):
            return False
        # One that calls a script failed for our sample values, if all of that script has run.
        names, modules = re.findall(r"[\w.-]+", exercise.text), re.findall(r" -m +([\w.]+)", exercise.text)
        return self._scripts.isdisjoint(names) and self._modules.isdisjoint(modules)
