"""The data that a server has stored among its own installed files."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from bellglass.cache import cache_folder
from bellglass.record.sections.mcp import digest

INSTALLED = "installed"
"""The file that marks a finished install. All that is newer was written by the server."""
_ADOPTED = "adopted"
# The folders above these have names that change with each version.
_PACKAGE_FOLDERS = (".npm/_npx/*", ".cache-uv/archive-*/*/lib/python*/site-packages")


def carry_over(old: Path, new: Path, say: Callable[[str], None]) -> None:
    """Copy what the server wrote in the install `old` to the same place in `new`. The old one is left as it is."""
    targets = list(_package_folders(new))
    copied, left = 0, []
    for folder, file in _written(old):
        target = targets[0] / file.relative_to(folder) if len(targets) == 1 else None
        # Both trees are the subject's, so no link in either is followed.
        if target and not file.is_symlink() and target.resolve() == target and _is_free(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
            copied += 1
        else:
            left.append(file)
    if copied:
        say(f"copied {copied} file{'s' * (copied > 1)} that the server had stored from {old} to its new install")
    if left:
        more = f" and {len(left) - 1} more" if left[1:] else ""
        say(f"the server wrote {left[0]}{more}, which has no free place in its new install. Copy it to {new}")


def adopt_from_cache(key: object, new: Path, say: Callable[[str], None]) -> None:
    """Take over this server's data from the cache, where an install was kept for each command and profile's text."""
    own = cache_folder("guard") / digest(key)[:24]
    if (own / INSTALLED).exists():
        carry_over(own, new, say)
        (own / _ADOPTED).touch()


def left_in_cache(name: str, new: Path) -> Iterator[str]:
    """Name the package's other data there. It may be another profile's, which this server was never meant to see."""
    for other in sorted(marker.parent for marker in cache_folder("guard").glob(f"*/{INSTALLED}")):
        if not (other / _ADOPTED).exists() and any(_holds(folder, name) for folder in _package_folders(other)):
            for folder, file in islice(_written(other), 1):
                place = next(_package_folders(new), new) / file.relative_to(folder)
                yield f"{name} stored {file} under another profile or version. To use it here, move it to {place}"


def _holds(folder: Path, name: str) -> bool:
    return (folder / "node_modules" / name).is_dir() or any(folder.glob(f"{name.lower().replace('-', '_')}-*-info"))


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and next(filter(Path.exists, path.parents)).is_dir()


def _package_folders(install: Path) -> Iterator[Path]:
    real = install.resolve()
    found = (folder for pattern in _PACKAGE_FOLDERS for folder in sorted(real.glob(pattern)))
    return (folder for folder in found if folder.resolve() == folder)


def _written(install: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each file that the server wrote among its packages, after the folder that holds those."""
    since = (install / INSTALLED).stat().st_mtime_ns
    for folder in _package_folders(install):
        for parent, _, names in os.walk(folder):
            for file in (Path(parent, name) for name in sorted(names) if not name.endswith(".pyc")):
                status = file.lstat()
                if status.st_mtime_ns >= since and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                    yield folder, file
