"""From the paths that a user or a hook names to the skills that they lie in."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.subjects.skill.reading.skill import manifest_name


def enclosing_skill(file: Path) -> Path | None:
    """Return the nearest skill around a file, within its repository. A relative path gives a relative one."""
    for folder in Path(os.path.abspath(file)).parents:
        if manifest_name(folder):
            return folder if file.is_absolute() else Path(os.path.relpath(folder))
        if os.path.lexists(folder / ".git"):
            break
    return None


def changed_skills(files: Iterable[Path]) -> Iterator[Path]:
    """Yield what to vet for each changed file of a repository. Most are part of no skill."""
    for file in files:
        if manifest_name(file):
            yield file
        elif skill := enclosing_skill(file):
            yield skill
        elif file.suffix.lower() == ".skill":
            yield file
