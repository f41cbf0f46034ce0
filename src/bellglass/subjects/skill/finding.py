"""Finding the skills in a folder or an archive."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.sections.skill import Unvetted
from bellglass.scratch import scratch_folder
from bellglass.subjects.skill.reading.skill import find_skills as find_skills
from bellglass.subjects.skill.reading.unvetted import beside_skills


@contextmanager
def open_skills(path: Path) -> Iterator[tuple[list[tuple[Path, str]], list[Unvetted]]]:
    """Yield the folder of each skill, with the name that the user knows it by, and what else an agent would load."""
    from bellglass.subjects.skill.reading.archive import is_archive, unpack

    if not is_archive(path):
        found = find_skills(path)
        yield [(folder, str(folder)) for folder in found], beside_skills(path, found)
        return
    with scratch_folder() as scratch:
        root = Path(scratch, "unpacked", path.stem.strip(".") or "skill")
        unpack(path, root)
        try:
            found = find_skills(root)
            yield [(folder, str(path / folder.relative_to(root))) for folder in found], beside_skills(root, found)
        except BellglassError as error:
            raise BellglassError(error.cause.replace(str(root), str(path)), error.fix) from None
