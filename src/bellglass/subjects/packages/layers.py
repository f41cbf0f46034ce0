"""What differs when the cache's entries are laid over one another, and not installed."""

import filecmp
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from bellglass.sandbox.protocol import Sandbox

NO_LAYER = "its file system cannot be a layer of an overlay"
_REPLACING_KERNEL = (6, 6)


def can_replace_folders() -> bool:
    """Before Linux 6.6, a tmpfs cannot note that a folder of an overlay was replaced, as a package manager may do."""
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= _REPLACING_KERNEL


def are_mounted(sandbox: Sandbox, paths: Iterable[str]) -> bool:
    """An overlay that could not be made leaves an empty folder."""
    return all(len(list(islice(sandbox.walk(path), 2))) == 2 for path in paths)


def hide_one_another(trees: Iterable[Path]) -> bool:
    """Say whether two trees hold different things at one path, so that the upper would hide the lower's."""
    first: dict[Path, Path] = {}
    pairs = ((first.setdefault(path.relative_to(tree), path), path) for tree in trees for path in tree.rglob("*"))
    return not all(one == other or _are_alike(one, other) for one, other in pairs)


def _are_alike(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return (one.is_dir() and other.is_dir()) or filecmp.cmp(one, other, shallow=False)
