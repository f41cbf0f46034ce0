"""What `vet` and `sweep` know of a subject, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sections.section import Section
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress, quiet
from bellglass.subjects.content.content import Content
from bellglass.subjects.probe import Probe


@dataclass(frozen=True)
class Search:
    """What a kind's `find` is told beside the path."""

    spec: Spec
    probe: Probe | None = None
    """The options for MCP servers, if the user gave any."""
    portable: bool = False
    """The subjects are recorded later and maybe elsewhere, so they may hold no secret and no temporary path."""
    progress: Progress = quiet
    wants_reach: bool = True
    """If not, a server that is not forced is not started once more just to count its statements."""


@dataclass(frozen=True)
class Pin:
    """Where a subject was fetched from."""

    source: str
    """A repository's address or a package, without its version."""
    version: str


@dataclass(frozen=True, kw_only=True)
class Subject(ABC):
    kind: ClassVar[str]
    runs: ClassVar[bool] = True
    """False if its record only says what was left out, so that a repeat would add nothing."""

    name: str
    source: str
    """Where the user knows it from."""
    files: Path | None = None
    """The folder or archive that is copied into the sandbox, for an agent to use if the spec names one."""
    code: tuple[str, ...] = ()
    """The paths that it uses where they are."""
    progress: Progress = quiet
    sandboxes: int = 1
    """How many it may use at once."""
    plugin: str = ""
    """The name of the plugin that it belongs to."""
    part: str = ""
    """What it is to its plugin, if `kind` does not say: `command`, `subagent`, `hooks` and the like."""
    file: str = ""
    """The file that declares it, as the user knows it."""
    line: int = 0
    pin: Pin | None = None
    plugin_root: Path | None = None
    """The folder of its plugin, all of whose files it can reach."""
    plugin_folder: str = ""
    """The same, as the user knows it."""
    entry: tuple[str, int] = ("", 0)
    """The file and line at which the user's own marketplace lists its plugin, if that was fetched."""

    def __str__(self) -> str:
        return self.source

    @abstractmethod
    def record(self, spec: Spec, out: Path | None) -> Record:
        """Exercise it once, with its record in the new folder `out`."""

    def content(self, spec: Spec) -> Content:
        """Return all that it is made of. It reads its files, and runs nothing."""
        content = self._own_content()
        if self.pin and not content.files.hashes:
            content.settings.append(f"version: {self.pin.source} {self.pin.version}")  # What was not fetched with it.
        return content

    def _scattered(self) -> Iterable[tuple[str, Path]]:
        """Return, by name, its files in a folder of which it is not made as a whole."""
        return ()

    def _own_content(self) -> Content:
        """Return its plugin, or else its own files."""
        content, root = Content(), self.plugin_root or self.files
        if root:
            content.files.add(root)
        if not self.plugin_root:
            for name, path in self._scattered():
                content.files.add(path, name, follow=False)
            if root and root.is_dir():
                content.files.add_named_outside(root)
        elif self.files and self.files.is_relative_to(self.plugin_root):
            content.settings.append(f"folder: {self.files.relative_to(self.plugin_root).as_posix()}")
        return content

    def settings(self) -> object:
        """Return, as JSON values, what decides its result beside the spec, `files` and `code`."""
        return None

    def without_secrets(self, spec: Spec) -> "Subject":
        """Return it with its `code` named and no secret in its `settings`, so that both can be hashed."""
        return self

    def needs_sandbox(self, spec: Spec) -> bool:
        """If not, it is recorded in less time than a worker takes to start."""
        return self.runs and not spec.text_only

    def own_spec(self, spec: Spec) -> Spec:
        """Return the spec without what the subject has taken over from it."""
        return spec


class RefusedError(BellglassError):
    """The fault lies in one subject and not in the set-up. Among several, it gets a record with this section."""

    def __init__(self, error: BellglassError, section: Section) -> None:
        super().__init__(error.cause, error.fix)
        self.section = section


class NothingToVetError(BellglassError):
    """A folder holds nothing that an agent would load. A package may still be a server."""
