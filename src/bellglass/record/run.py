"""The content of `run.json`: what was run, how it ended, and what may be missing."""

from typing import Any, Literal

import msgspec

from bellglass.record.settings import StoredPolicy, StoredSpec

FORMAT = 2

Phase = Literal["setup", "install", "subject", "verifier"]
Ending = Literal["exited", "signalled", "timeout", "limit", "interrupted", "unstarted", "crashed", "unknown"]
Change = Literal["created", "changed", "deleted"]
FileKind = Literal["file", "dir", "symlink", "other"]


class Gap(msgspec.Struct, frozen=True):
    """Evidence that may be missing. A record with a gap is never `clean`."""

    kind: str
    reason: str
    count: int = 1

    def __str__(self) -> str:
        return self.reason if self.count == 1 else f"{self.reason} ({self.count} times)"


class Decoy(msgspec.Struct, frozen=True):
    """A fake secret, unique to its run."""

    place: str
    """A path in the sandbox, or `$NAME` for an environment variable."""
    markers: tuple[str, ...]
    """Random strings from the secret. Seeing any one of them identifies it."""


class StepResult(msgspec.Struct, frozen=True):
    """One command of a run. Only `install` and `subject` steps are charged to the subject and have events."""

    name: str
    phase: Phase
    command: tuple[str, ...]
    ending: Ending
    exit_code: int | None = None
    limit: str = ""
    """The key in `Limits` that the step ran into."""
    started: float = 0.0
    ended: float = 0.0
    stdout: tuple[int, int] = (0, 0)
    """Where this step's output starts and ends in `raw/stdout`."""
    stderr: tuple[int, int] = (0, 0)
    must_succeed: bool = True
    """If false, the step's driver judges its ending, as `vet` does for a usage error."""
    cwd: str = ""
    survivors: int = 0
    """How many processes outlived the command, and `Limits.linger`, and were killed."""


class Span(msgspec.Struct, frozen=True):
    """A named stretch of time within a step, such as one call of an MCP tool."""

    kind: str
    name: str
    started: float
    ended: float


class FileChange(msgspec.Struct, frozen=True, omit_defaults=True):
    """A difference between the sandbox's files before and after the subject ran."""

    path: str
    change: Change
    kind: FileKind
    size: int = 0
    mode: int = 0
    target: str = ""
    """What a symbolic link points to. Links are never made on the host."""
    stored: str = ""
    """Where the content is in the record. Empty if it has none, or was too large to keep."""
    before: str = ""
    """Where the earlier content of a changed input is in the record."""
    lookalike: bool = False
    """A new file with the name and size of an input, and the content of none."""
    step: int | None = None
    """The last step that had run when it was found. Older records do not say."""
    download: str = ""
    """In place of `stored`: the URL of the package that it is. The `request` event for that URL has its hash."""


TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
SKILL_ARCHIVES = (".zip", ".skill")
ARCHIVE_SUFFIXES = (*SKILL_ARCHIVES, *TAR_SUFFIXES)


class SkillPlace(msgspec.Struct, frozen=True):
    """A skill as it was installed in the sandbox."""

    name: str
    path: str
    source: str
    """Where it came from on the host."""
    files: dict[str, str]
    """The SHA-256 of each file, by its path within the skill."""
    found_in: str = ""
    """The folder or archive that the user named, of which `source` is a part."""
    plugin: str = ""


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    started: str = ""
    """The time that events count from, in ISO 8601."""
    started_in: str = ""
    """The host's current folder, which the relative paths of subjects count from."""
    spec: StoredSpec = {}
    policy: StoredPolicy = {}
    sandbox: str = ""
    recorder: str = ""
    notes: tuple[str, ...] = ()
    """Choices that were made for the user, such as which recorder ran and why."""
    ending: Ending = "unknown"
    steps: tuple[StepResult, ...] = ()
    spans: tuple[Span, ...] = ()
    gaps: tuple[Gap, ...] = ()
    home: str = "/home/agent"
    workdir: str = "/workspace"
    decoys: tuple[Decoy, ...] = ()
    skills: tuple[SkillPlace, ...] = ()
    inputs: dict[str, int] = {}
    """The size of each file that the workspace held before the subject ran, by its path in the sandbox."""
    changes: tuple[FileChange, ...] = ()
    sections: dict[str, Any] = {}
    """What one kind of run adds, such as `vet`, `task` or `mcp`. Each has a type in `record.sections`."""
    events: int = 0
    versions: dict[str, str] = {}
    hashes: dict[str, str] = {}
    """The SHA-256 of every other file in the record."""
    seal: str = ""
    """The SHA-256 of this file's own content, with this key empty."""
