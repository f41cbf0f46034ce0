"""What is installed, as subjects."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from bellglass.errors import BellglassError
from bellglass.subjects import kinds
from bellglass.subjects.installed.machine import Machine
from bellglass.subjects.installed.search import find_loaded
from bellglass.subjects.plugin.plugin import Plugin, SkillPart
from bellglass.subjects.plugin.unknown import UnknownSubject
from bellglass.subjects.subject import Search, Subject


@contextmanager
def find(machine: Machine, search: Search) -> Iterator[Sequence[Subject]]:
    by_place: dict[str, list[Plugin]] = {}
    for loaded in find_loaded(machine):
        by_place.setdefault(_found_in(loaded.plugin), []).append(loaded.plugin)
    with ExitStack() as stack:
        opened = (kinds.of_plugins(plugins, search, stack, place) for place, plugins in by_place.items())
        found = [_unread(subject) for subjects in opened for subject in subjects]
        if not found:
            cause = f"Nothing to vet is installed in {machine.home} or {machine.project}"
            raise BellglassError(cause, "Check --home and --project, and see `bellglass inventory`")
        yield found


def _found_in(plugin: Plugin) -> str:
    """A waiver knows a skill by its path from here, which is then its name."""
    match plugin.parts:
        case (SkillPart(folder=folder),) if not plugin.name:
            return (plugin.root / folder).parent.as_posix()
    return plugin.source


def _unread(subject: Subject) -> Subject:
    """A user's own config that is broken may hold keys in any shape, so no text of it goes into a record."""
    return (
        replace(subject, root=None, code=()) if isinstance(subject, UnknownSubject) and not subject.plugin else subject
    )
