"""A task's folder, as a subject."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from bellglass.record.record import Record
from bellglass.spec.spec import Spec
from bellglass.subjects.subject import Subject
from bellglass.subjects.task.run import run_task


class TaskSubject(Subject):
    kind = "task"

    def record(self, spec: Spec, out: Path | None) -> Record:
        return run_task(replace(spec, task=str(self.files)), out)


@contextmanager
def find(path: Path) -> Iterator[Sequence[Subject]]:
    """The task is read only when it runs, so that a broken one stops no other."""
    folder = path.parent if path.name == "task.toml" else path
    yield [TaskSubject(name=folder.name, source=str(folder), files=folder)]
