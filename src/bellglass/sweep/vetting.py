"""Vetting each subject that the user named, into one record or one folder of records."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from bellglass.analysis.criteria import DEFAULT, Criteria
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sets import SET
from bellglass.record.store import RUNS_FOLDER
from bellglass.runner.writer import add_section
from bellglass.spec.spec import Spec
from bellglass.subjects import kinds
from bellglass.subjects.budget import Progress, quiet
from bellglass.subjects.named import Source, open_named, own_folders
from bellglass.subjects.origin import origin_of
from bellglass.subjects.probe import Probe
from bellglass.subjects.subject import Search, Subject
from bellglass.sweep.cores import cores


def vet(
    sources: Path | Sequence[Source] | None,
    spec: Spec,
    out: Path | None = None,
    probe: Probe | None = None,
    *,
    criteria: Criteria = DEFAULT,
    progress: Progress = quiet,
    wants_reach: bool = True,
    jobs: int | None = None,
) -> list[Record]:
    """Vet `sources`, with `spec.command` as a package's arguments, or else the server that it starts.

    `probe` is given only with options for servers.
    """
    named = [sources] if isinstance(sources, Path) else sources or ()
    arguments, spec = (spec.command, replace(spec, command=())) if named else ((), spec)
    if criteria.approvals:
        criteria.approvals.refuse_within(one for one in named if isinstance(one, str | Path))
    search = Search(spec, probe, progress=progress, wants_reach=wants_reach)
    with open_named(named, search, arguments) as subjects:
        return vet_subjects(subjects, spec, out, criteria, progress, jobs)


def vet_subjects(
    subjects: Sequence[Subject], spec: Spec, out: Path | None, criteria: Criteria, progress: Progress, jobs: int | None
) -> list[Record]:
    """With several subjects, `out` may be the folder of an earlier vet, which is then resumed."""
    criteria.refuse_own_files(own_folders(subjects))
    if criteria.approvals:
        from bellglass.sweep.approved import unless_approved

        subjects = [unless_approved(subject, spec, criteria.approvals) for subject in subjects]
    if len(subjects) == 1 and not (out and (out / SET).exists()):
        origin = origin_of(subjects[0], spec)
        subject = dataclasses.replace(subjects[0], sandboxes=jobs or cores())
        return [add_section(kinds.recording(spec, progress)(subject, out), origin)]
    from bellglass.sweep.batch.batch import vet_batch
    from bellglass.sweep.batch.folder import is_resumable

    if out and is_resumable(out):
        subjects = _outside(out, subjects)
    return vet_batch(subjects, spec, out, criteria, progress, jobs)


def _outside(out: Path, subjects: Sequence[Subject]) -> list[Subject]:
    """A record keeps its subject's files and what that wrote, which a search of the folder around it finds."""
    real = out.resolve()
    for folder in filter(None, (one for subject in subjects for one in (subject.plugin_root, subject.files))):
        if real.is_relative_to(folder.resolve()) and not real.is_relative_to(RUNS_FOLDER.resolve()):
            cause = f"{out} cannot be resumed: it lies in {folder}, so it would be vetted as a part of that"
            raise BellglassError(cause, "Remove it, and choose a folder outside")
    return [one for one in subjects if one.pin or not Path(one.file or one.source).resolve().is_relative_to(real)]
