"""What a series of installs comes to."""

from typing import Literal

import msgspec

from bellglass.record.sections.packages import Package

NPM_PREFIX, NPM_CACHE = "skills", "cache"
"""The folders of an entry that npm made."""
NPM_LOCK = "package-lock.json"


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """One install of plain names from the host's registries."""

    requirements: tuple[str, ...]
    upgrade: bool = False
    is_tool: bool = False
    """It goes into an empty virtual environment, as under `uvx`, and has no use for a part of an answer."""
    project: dict[str, str] = {}
    """In place of `requirements`: the text of a `package.json`, and perhaps of its lock file, by name."""
    options: tuple[str, ...] = ()
    """npm's, for a `project`."""

    @property
    def is_locked(self) -> bool:
        return NPM_LOCK in self.project


class Answer(msgspec.Struct, frozen=True):
    status: Literal["whole", "partial", "failed", "too-large"]
    """What is `partial` must still be run in the subject's sandbox, where it finds `packages` installed."""
    packages: tuple[Package, ...] = ()
    note: str = ""
    scripted: tuple[str, ...] = ()
    """The npm packages whose install scripts have yet to run."""
    sources: dict[str, str] = {}
    """The Python releases that are all that a `partial` answer lacks, as versions by name. Empty if that is unknown."""


class Plan(msgspec.Struct, frozen=True):
    answers: tuple[Answer, ...] = ()
    """For the first so many requests. The cache has no part in the rest."""
    entries: tuple[str, ...] = ()
    """The store's keys, in the order of their install."""
    megabytes: float = 0.0
    """Of downloads."""
    lasts: bool = True
    """Asking again at once would give the same. Not so if a registry did not answer."""
    versions: dict[str, str] = {}
    """By name, the Python releases that the requests need, of the entries and of the system."""
