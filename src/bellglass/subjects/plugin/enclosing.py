"""From the files that a user or a hook names to the skills and plugins that they lie in."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.subjects.plugin.formats.layout import agent_of, manifest_root, manifests_of
from bellglass.subjects.plugin.plugin import BUNDLES
from bellglass.subjects.skill.reading.skill import manifest_name


def enclosing(file: Path) -> Path | None:
    """Return the nearest skill around a file, or its plugin's manifest. A relative path gives a relative one."""
    if manifest_root(file):
        return file
    for folder in Path(os.path.abspath(file)).parents:
        names = os.listdir(folder) if os.access(folder, os.R_OK) else []
        found = (
            folder if manifest_name(folder) else next((folder / one for one, _ in manifests_of(folder, names)), None)
        )
        if found:
            return found if file.is_absolute() else Path(os.path.relpath(found))
        if ".git" in names or agent_of(folder):
            break
    return None


def changed(files: Iterable[Path]) -> Iterator[Path]:
    """Yield what to vet for each changed file of a repository. Most are part of no skill or plugin."""
    for file in files:
        if manifest_name(file) or file.suffix.lower() in (".skill", *BUNDLES):
            yield file
        # A marketplace's list would have other people's plugins fetched.
        elif file.name != "marketplace.json" and (found := enclosing(file)):
            yield found
