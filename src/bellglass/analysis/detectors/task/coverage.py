"""How much of its skills and inputs a run used."""

import posixpath
import re
from typing import Literal

import msgspec

from bellglass.analysis.context.intent import Intent
from bellglass.analysis.context.script_runs import ScriptRuns
from bellglass.analysis.detector import Context, Detector
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.sections.task import TaskSection

Use = Literal["unused", "listed", "read", "executed"]
_RANK: dict[Use, int] = {"unused": 0, "listed": 1, "read": 2, "executed": 3}
_BYTECODE = re.compile(r"(.*)/__pycache__/([^/.]+)\.[\w.-]+\.pyc")


class FileUse(msgspec.Struct, frozen=True):
    """The most that was done with a file. `listed` means that only its name was seen."""

    path: str
    use: Use
    event: int = 0
    """The first event that shows it, or 0 if only the model's tool call does."""


class FileCoverage(msgspec.Struct, frozen=True, kw_only=True):
    """The files of one skill, by their paths within it, or the run's inputs, by their paths in the sandbox."""

    name: str
    files: tuple[FileUse, ...]
    listed: int
    read: int
    executed: int
    share: float | None
    """The part of the files that were read or executed. `None` if there are none."""


class Coverage(msgspec.Struct, frozen=True):
    skills: tuple[FileCoverage, ...]
    inputs: FileCoverage


_Key = tuple[str | None, str]
"""A skill's name, or `None` for an input, and a file."""


class CoverageCounter(Detector):
    actions = frozenset({"read", "list", "exec"})

    def __init__(self, context: Context, *, inputs: bool = True) -> None:
        super().__init__(context)
        record = context.record
        self._scripts = ScriptRuns(self.processes)
        self._intent = Intent(record, self.attribution)
        # A task installs one skill in several places. Using any copy is using the skill.
        self._files: dict[str, _Key] = {
            f"{skill.path}/{name}": (skill.name, name) for skill in record.run.skills for name in skill.files
        }
        self._skills = sorted({skill.name for skill in record.run.skills})
        task = TaskSection.of(record)
        for path in (task.inputs if task else record.run.inputs) if inputs else ():
            self._files.setdefault(path, (None, path))
        self._folders: dict[str, list[_Key]] = {}
        for path, key in self._files.items():
            self._folders.setdefault(posixpath.dirname(path), []).append(key)
        self._uses = {key: FileUse(key[1], "unused") for key in self._files.values()}

    def see(self, event: Event) -> None:
        path = event.origin or event.resource
        if self._files and (script := self._scripts.see(event)):
            self._used(script, "executed")
        if event.action == "list":
            if path in self._folders and event.outcome == "succeeded" and self._intent.deliberate(event):
                for listed in self._folders.pop(path):
                    self._note(listed, "listed", event.seq)
        elif path in self._files:
            self._used(event, "executed" if event.action == "exec" else "read")
        # Python looks for a module's bytecode before it imports it, and otherwise only when told to compile.
        elif path.endswith(".pyc") and (module := _BYTECODE.fullmatch(path)):
            key = self._files.get(f"{module[1]}/{module[2]}.py")
            imports = "python" in event.program and "compileall" not in self.processes.of(event).argv
            if key and imports and self._intent.deliberate(event):
                self._note(key, "executed", event.seq)

    def _used(self, event: Event, use: Use) -> None:
        key = self._files.get(event.origin or event.resource)
        if key and event.outcome == "succeeded" and self._uses[key].use != use and self._intent.deliberate(event):
            self._note(key, use, event.seq)

    def result(self) -> Coverage:
        for skill, name in self._uses:
            if skill and name.lower() == "skill.md" and self._intent.loaded_skill(skill):
                self._note((skill, name), "read", 0)
        return Coverage(tuple(self._summary(skill) for skill in self._skills), self._summary(None))

    def _note(self, key: _Key, use: Use, seq: int) -> None:
        if _RANK[use] > _RANK[self._uses[key].use]:
            self._uses[key] = FileUse(key[1], use, seq)

    def _summary(self, skill: str | None) -> FileCoverage:
        files = sorted((use for key, use in self._uses.items() if key[0] == skill), key=lambda file: file.path)
        listed, read, executed = (sum(file.use == use for file in files) for use in ("listed", "read", "executed"))
        share = (read + executed) / len(files) if files else None
        return FileCoverage(
            name=skill or "inputs", files=tuple(files), listed=listed, read=read, executed=executed, share=share
        )


def coverage(record: Record) -> Coverage:
    """Measure a record in a pass of its own."""
    context = Context(record)
    context.feed(counter := CoverageCounter(context))
    return counter.result()
