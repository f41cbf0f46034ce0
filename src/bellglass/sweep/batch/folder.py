"""The folder of a vet of several subjects, and which of its records still hold good.

What each record was made from is kept in the user's cache and not in the folder. So a record tells nothing of the
settings' files, and a subject that brings a folder of records with it cannot have them taken for its own.
"""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from bellglass.cache import cache_folder
from bellglass.errors import BellglassError
from bellglass.hosts import origin
from bellglass.record.record import Record
from bellglass.record.sections.mcp import digest
from bellglass.record.sections.section import stored
from bellglass.record.sets import SET, Members, read_set
from bellglass.record.store import new_folder
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress
from bellglass.subjects.origin import origin_of
from bellglass.sweep.batch.attempt import Member
from bellglass.sweep.identity import Digests
from bellglass.sweep.ledger import Ledger


def is_resumable(folder: Path | None) -> bool:
    """Say whether it holds the records of an earlier vet of several subjects, by this user."""
    try:
        return folder is not None and (folder / SET).is_file() and _receipts(folder, read_set(folder).id).is_dir()
    except OSError:
        return False


class BatchFolder:
    def __init__(self, out: Path | None, label: str, spec: Spec) -> None:
        self.path = out if out and is_resumable(out) else new_folder(out, label)
        self._ledger = Ledger(self.path)
        self._earlier = read_set(self.path)
        self._id = self._earlier.id or os.urandom(16).hex()
        self._spec = spec
        self._digests = Digests(self.path)
        self._keys: dict[Path, str] = {}

    def begin(self, members: Sequence[Member], progress: Progress) -> dict[str, Record]:
        """Return by name the records that need not be made again."""
        named = {member.place.name: member for member in members}
        if self._earlier.records and named.keys().isdisjoint(self._earlier.records):
            raise BellglassError(f"{self.path} holds the records of other subjects", "Choose a new folder")
        with suppress(OSError):  # With no cache, it just cannot be resumed.
            _receipts(self.path, self._id).mkdir(exist_ok=True)

        def is_current(name: str, record: Record) -> bool:
            from bellglass.sweep.freshness import outdated

            member = named[name]
            if not self._receipt(self._key(member, self._digests), record).exists():
                return False
            if why := outdated(member.subject, self._spec, record, ran_here=True):
                progress(f"{member} is vetted again: {why}")
            return not why

        sections = {name: stored(replace(member.origin, files={}, settings=())) for name, member in named.items()}
        return self._ledger.begin(Members(tuple(named), id=self._id, sections=sections), is_current)

    def before(self, member: Member) -> None:
        self._keys[member.place] = self._key(member, self._digests)

    def enter(self, member: Member, record: Record) -> None:
        """Note that a record need not be made again, unless it may be of mixed versions, or had bad luck."""
        run, key = record.run, self._keys[member.place]
        unlucky = run.gaps or any(step.phase == "install" and step.exit_code != 0 for step in run.steps)
        now = member._replace(origin=origin_of(member.subject, self._spec))
        if not unlucky and run.ending != "interrupted" and key == self._key(now, Digests(self.path)):
            with suppress(OSError):
                self._receipt(key, record).touch()

    def set_aside(self, member: Member) -> None:
        self._ledger.set_aside(member.place.name)

    def close(self) -> None:
        if [entry.name for entry in self.path.iterdir()] == [SET]:
            (self.path / SET).unlink()
            self.path.rmdir()
        self._ledger.close()

    def _key(self, member: Member, digests: Digests) -> str:
        """The origin has a hash of each file with its secrets left out. A server's mounts may go beyond those."""
        subject, origin, _ = member
        try:
            if subject.kind == "server":
                subject = subject.without_secrets(self._spec)
            else:
                subject = dataclasses.replace(subject, code=())
            return digests.key(subject, subject.own_spec(self._spec), _model_addresses(self._spec), 1, origin)
        except (BellglassError, OSError):
            return os.urandom(8).hex()

    def _receipt(self, key: str, record: Record) -> Path:
        return _receipts(self.path, self._id) / digest([key, record.run.seal])


def _receipts(folder: Path, set_id: str) -> Path:
    return cache_folder("vets") / digest([str(folder.resolve()), set_id])


def _model_addresses(spec: Spec) -> str:
    urls = (value for name, value in sorted(os.environ.items()) if name.endswith("_BASE_URL"))
    return " ".join(map(origin, urls)) if spec.model else ""
