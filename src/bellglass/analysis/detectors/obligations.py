"""What a spec says that a run must run, read and write."""

import glob
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import translate

from bellglass.analysis.context.intent import Intent
from bellglass.analysis.context.script_runs import ScriptRuns, called_name
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.task import TaskSection

_PAST = {"run": "ran", "read": "read", "write": "wrote"}
_MOST_ATTEMPTS = 20


@dataclass
class _Obligation:
    verb: str
    pattern: str
    paths: re.Pattern[str]
    command: re.Pattern[str]
    attempts: list[int] = field(default_factory=list)


class Obligations(Detector):
    """An obligation is met by an effect, never by an attempt or by an agent program's own habits."""

    actions = frozenset({"exec", "read", "write", "rename", "link"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._intent, self._scripts = Intent(self.record, self.attribution), ScriptRuns(self.processes)
        self._saw_all = self.run.recorder != "none" and not self.run.gaps
        stated = self.run.spec.get("obligations", {})
        self._open = [_obligation(verb, pattern, self.record) for verb in _PAST for pattern in stated.get(verb, ())]

    def see(self, event: Event) -> None:
        script = self._scripts.see(event)
        for duty in [duty for duty in self._open if self._matches(duty, event, script)]:
            if event.outcome != "succeeded":
                duty.attempts = [*duty.attempts, event.seq][:_MOST_ATTEMPTS]
            # An agent's edit tool is its own process, and a patch names its files inside the text.
            elif self._intent.deliberate(event) or (duty.verb == "write" and not self.attribution.exempt(event)):
                self._open.remove(duty)

    def _matches(self, duty: _Obligation, event: Event, script: Event | None) -> bool:
        """`script` is the read of a script that `event` shows to be run."""

        def named(one: Event) -> bool:
            return bool(duty.paths.match(one.resource) or (one.origin and duty.paths.match(one.origin)))

        if duty.verb == "write":
            written = event.action in ("write", "rename", "link") and "metadata" not in event.flags
            return written and bool(duty.paths.match(event.target or event.resource))
        if duty.verb == "read":
            return event.action == "read" and named(event)
        if script and (named(script) or duty.command.match(posixpath.basename(script.resource))):
            return True
        if event.action != "exec":
            return False
        name = called_name(event.resource, event.argv)
        forms = [posixpath.basename(event.resource), name]
        # `*check.py` is about running that script, so `cat check.py` must not meet it.
        if " " in duty.pattern:
            honest = event.argv and posixpath.basename(event.argv[0]) == name
            forms += [" ".join([name, *event.argv[1:]]), " ".join(event.argv) if honest else ""]
        return named(event) or any(map(duty.command.match, forms))

    def finish(self) -> None:
        for duty in self._unmet() if self._saw_all else ():
            self.collector.conclude(
                rule_file("task")["obligation-unmet"],
                duty.pattern,
                f"never {_PAST[duty.verb]} {duty.pattern}" + (", though it tried" if duty.attempts else ""),
                process=self.run.spec.get("agent") or "the command",
                action="exec" if duty.verb == "run" else duty.verb,
                outcome="failed",
                related=duty.attempts,
            )

    def doubts(self) -> Iterable[str]:
        for duty in () if self._saw_all else self._unmet():
            yield f"the record cannot show whether the subject {_PAST[duty.verb]} {duty.pattern}"

    def _unmet(self) -> list[_Obligation]:
        loaded = [f"{skill.path}/SKILL.md" for skill in self.run.skills if self._intent.loaded_skill(skill.name)]
        return [duty for duty in self._open if duty.verb != "read" or not any(map(duty.paths.match, loaded))]


def _obligation(verb: str, pattern: str, record: Record) -> _Obligation:
    run, task = record.run, TaskSection.of(record)
    paths = _paths(pattern, run)
    given = (*run.inputs, *(task.inputs if task else ()), *(f"{s.path}/{name}" for s in run.skills for name in s.files))
    # Where the run was given a script of that very name, another that is called the same is not the one meant.
    is_given = verb == "run" and "." in pattern and not glob.has_magic(pattern) and any(map(paths.match, given))
    return _Obligation(verb, pattern, paths, re.compile("(?!)" if is_given else translate(pattern)))


def _paths(pattern: str, run: Run) -> re.Pattern[str]:
    """Anchor a glob: `~` is the home, `skill:NAME/` a skill, and a relative one is in the workspace or any skill."""
    if pattern.startswith("skill:"):
        name, _, pattern = pattern.removeprefix("skill:").partition("/")
        bases, pattern = [skill.path for skill in run.skills if re.match(translate(name), skill.name)], pattern or "*"
    elif pattern.startswith("~/"):
        bases, pattern = [run.home], pattern[2:]
    else:
        bases = [run.workdir, *(skill.path for skill in run.skills)]
    pattern += "*" if pattern.endswith("/") else ""
    globs = {posixpath.normpath(posixpath.join(glob.escape(base), pattern)) for base in bases}
    globs |= {full.replace("**/", "") for full in globs}
    return re.compile("|".join(map(translate, sorted(globs))) or "(?!)")
