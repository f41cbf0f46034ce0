"""Vetting each subject that the user named, into one record or one folder of records."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from bellglass.record.record import Record
from bellglass.runner.sets import folder_names, run_set
from bellglass.runner.writer import add_section, record_without_run
from bellglass.spec.spec import Spec
from bellglass.subjects import kinds
from bellglass.subjects.budget import Progress, quiet
from bellglass.subjects.origin import origin_of
from bellglass.subjects.probe import Probe
from bellglass.subjects.subject import RefusedError, Search, Subject


def vet(
    paths: Path | Sequence[Path] | None,
    spec: Spec,
    out: Path | None = None,
    probe: Probe | None = None,
    before: Callable[[Iterable[Path]], None] = lambda folders: None,
    progress: Progress = quiet,
    wants_reach: bool = True,
) -> list[Record]:
    """Vet what is at `paths`, or else the server that `spec.command` starts.

    `probe` is given only with options for servers. `before` sees the subjects' folders before anything runs.
    """
    search = Search(spec, probe, progress=progress, wants_reach=wants_reach)
    with kinds.to_vet([paths] if isinstance(paths, Path) else paths or (), search) as subjects:
        before(subject.files for subject in subjects if subject.files)
        return vet_subjects(subjects, spec, out, progress)


def vet_subjects(subjects: Sequence[Subject], spec: Spec, out: Path | None, progress: Progress) -> list[Record]:
    record = kinds.recording(spec, progress)

    def one_of_several(number: int, subject: Subject, place: Path) -> Record:
        progress(f"Vetting {subject} ({number} of {len(subjects)})")
        origin = origin_of(subject)
        try:
            return add_section(record(subject, place), origin)
        except RefusedError as error:
            progress(f"bellglass: {error}")
            return add_section(record_without_run(spec, place, error.section), origin)

    if len(subjects) == 1:
        origin = origin_of(subjects[0])
        return [add_section(record(subjects[0], out), origin)]
    names = folder_names(subject.name for subject in subjects)
    runs = (partial(one_of_several, number, subject) for number, subject in enumerate(subjects, 1))
    label = "mcp" if all(subject.kind == "server" for subject in subjects) else "vet"
    return run_set(out, label, dict(zip(names, runs, strict=True)))
