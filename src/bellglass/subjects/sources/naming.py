"""Subjects that were found in a temporary folder, under the names that the user knows them by."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.runner.writer import record_without_run
from bellglass.spec.spec import Spec
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.subject import Subject

_FOR_READERS = {"source", "found_in", "fault", "what"}
"""The fields of a subject, or of a value within it, that are printed and never opened."""


@dataclass(frozen=True, kw_only=True)
class LeftOut(Subject):
    """What an agent would get and Bellglass did not. It has a record, so that the whole is not `clean` without it."""

    kind = "skill"
    runs = False

    unvetted: tuple[Unvetted, ...]

    def record(self, spec: Spec, out: Path | None) -> Record:
        return record_without_run(spec, out, SkillSection("", self.source, unvetted=self.unvetted, only_read=True))

    def settings(self) -> object:
        return [self.source, to_builtins(self.unvetted)]


def as_fetched(subjects: Sequence[Subject], fetched: Fetched) -> list[Subject]:
    """Name and pin the subjects of a source, and add one for what was not fetched."""
    named = [_renamed(subject, fetched) if subject.pin is None else subject for subject in subjects]
    named = [_pinned(one, fetched) if one.pin is None else replace(one, entry=("", 0)) for one in named]
    if not fetched.left_out:
        return named
    plugins = {subject.plugin for subject in subjects}
    rest = LeftOut(name="not-fetched", source=fetched.shown, pin=fetched.pin, unvetted=fetched.left_out)
    if len(plugins) == 1:
        rest = replace(rest, plugin=plugins.pop(), plugin_folder=min(one.plugin_folder for one in named))
    return [*named, rest]


def _pinned(subject: Subject, fetched: Fetched) -> Subject:
    file, folder = (_file(name, fetched) for name in (subject.file, subject.plugin_folder))
    return replace(subject, pin=fetched.pin, file=file, plugin_folder=folder)


def error_as_fetched(error: BellglassError, fetched: Fetched) -> BellglassError:
    return BellglassError(_shown(error.cause, fetched), _shown(error.fix, fetched))


def _shown(text: str, fetched: Fetched) -> str:
    """A file that was named stands for the skill or plugin around it, so the folders above it have names too."""
    path, shown = fetched.path, fetched.shown
    for _ in range(len(Path(fetched.folder).parts) + 1):
        for spelling in (str(path), path.as_posix(), os.path.realpath(path)):
            text = text.replace(spelling, shown)
        path, shown = path.parent, posixpath.dirname(shown)
    return text


def _file(file: str, fetched: Fetched) -> str:
    if not (fetched.pin and os.path.isabs(file)):
        return _shown(file, fetched)
    return posixpath.normpath(posixpath.join(fetched.folder, Path(os.path.relpath(file, fetched.path)).as_posix()))


def _renamed(value: Any, fetched: Fetched, name: str = "") -> Any:
    if isinstance(value, str):
        return _shown(value, fetched) if name in _FOR_READERS else value
    if type(value) is tuple:
        return tuple(_renamed(one, fetched, name) for one in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{one.name: _renamed(getattr(value, one.name), fetched, one.name) for one in fields(value)}
        )
    return value
