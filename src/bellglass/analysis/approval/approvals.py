"""A lock file's entries, and which of them is about a subject."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.sections.origin import EXECUTABLE, LOCK, OriginSection
from bellglass.spec.lock import Approval, parse_lock
from bellglass.spec.profile import writable_text
from bellglass.textfile import decode_text

# An agent keeps each version of a plugin in a folder of its own.
_CACHED_VERSION = re.compile(r"(/plugins/cache/[^/]+/[^/]+)/[^/]+")
_FROM_A_COMMIT = (
    "Keep the file outside. In a repository of your own, read it from a commit that was reviewed, "
    "with `--approved-at origin/main`"
)


@dataclass(frozen=True)
class Approvals:
    file: Path
    entries: Sequence[Approval] = ()
    digest: str = ""
    """Of the file's bytes."""
    is_committed: bool = False
    """It was read from a commit that the user named, so where it lies in the working tree does not matter."""
    passes_over: bool = True
    """Approved content is not run."""

    @classmethod
    def read(cls, file: Path, data: bytes, name: str = "") -> "Approvals":
        """`name` says which commit's file it is, if it is one's."""
        entries = parse_lock(decode_text(data), name or str(file))
        return cls(file, entries, hashlib.sha256(data).hexdigest(), bool(name))

    def of_content(self, origin: OriginSection) -> Approval | None:
        """The same content is the same subject, wherever it lies."""
        same = [one for one in self.entries if origin.content and one.content == origin.content]
        if not same or not self.is_only_lock(origin):
            return None
        identity = self.identity(origin)
        return next((one for one in same if one.identity == identity), same[0])

    def of_subject(self, origin: OriginSection) -> Approval | None:
        """Return the entry for this content, or else for another version of this subject."""
        identity = self.identity(origin)
        return self.of_content(origin) or next((one for one in self.entries if one.identity == identity), None)

    def has_plugin_of(self, origin: OriginSection) -> bool:
        source, _, plugin, *_ = self.identity(origin)
        return bool(plugin) and any((one.source, one.plugin) == (source, plugin) for one in self.entries)

    def is_only_lock(self, origin: OriginSection) -> bool:
        """The hashes leave out a subject's lock file, so nothing may be in that but what the user trusts."""
        own = origin.files.get(LOCK)
        return own is None or (bool(own) and self.digest.startswith(own.removesuffix(EXECUTABLE)))

    def identity(self, origin: OriginSection) -> tuple[str, ...]:
        source, file = origin.source, origin.file
        if origin.path:
            source = self._named(Path(origin.path))
            file = posixpath.relpath(file, origin.plugin_folder) if file and origin.plugin_folder else ""
        return tuple(map(writable_text, (source, file, origin.plugin, origin.kind, origin.name, origin.runs)))

    def refuse_within(self, subjects: Iterable[str | Path], fix: str = _FROM_A_COMMIT) -> None:
        """Stop if the file came with what is vetted, which would then approve itself."""
        file = self.file.absolute()
        # A link inside the subject is its to aim, wherever it leads now.
        places = (file.resolve(), *(above.resolve() for above in file.parents if ".." not in file.parts))
        for subject in () if self.is_committed else subjects:
            if any(place.is_relative_to(os.path.realpath(subject)) for place in places):
                raise BellglassError(f"{self.file} is inside {subject}, and a subject cannot approve itself", fix)

    def _named(self, path: Path) -> str:
        """Name a place as every member of the team would, and without the folders of this machine."""
        folder, home = Path(os.path.realpath(self.file.parent)), Path(os.path.realpath(Path.home()))
        top = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
        path = Path(_CACHED_VERSION.sub(r"\1", path.as_posix()))
        if path.is_relative_to(top) and top.parent != top:
            relative = Path(os.path.relpath(path, folder)).as_posix()
            return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"
        if path.is_relative_to(home) and home.parent != home:
            return f"~/{path.relative_to(home).as_posix()}"
        return f"elsewhere:{path.name}#{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
