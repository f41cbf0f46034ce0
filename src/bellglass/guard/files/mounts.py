"""A profile's grants as mounts of real folders."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from bellglass.errors import BellglassError
from bellglass.guard.view import View
from bellglass.sandbox.protocol import Mount
from bellglass.sandbox.settings import is_mounted
from bellglass.spec.profile import SYSTEM, Profile, covers
from bellglass.spec.spec import WORKSPACE

_ALWAYS_THERE = tuple(folder for folder in SYSTEM if folder not in ("/etc", "/dev"))


class Grant(NamedTuple):
    named: Path
    """The host path as the profile spells it."""
    real: Path


class Grants(NamedTuple):
    read: Sequence[Grant] = ()
    write: Sequence[Grant] = ()
    denied: Sequence[Path] = ()
    notes: Sequence[str] = ()


def find_grants(profile: Profile, view: View) -> Grants:
    notes: list[str] = []
    programs = [entry for entry in profile.programs if (real := view.real(entry)) and os.path.isfile(real)]
    read = [grant for entry in (*programs, *profile.read) if (grant := _granted(entry, view, False, notes))]
    write = [grant for entry in profile.write if (grant := _granted(entry, view, True, notes))]
    denied = [real.resolve() for real in map(view.real, profile.deny) if real]
    read, write = ([grant for grant in grants if not _within(grant.real, denied)] for grants in (read, write))
    folders = [grant.real for grant in (*read, *write) if grant.real.is_dir()]
    missing = [grant for grant in (*read, *write) if not grant.real.exists() and not _within(grant.real, folders)]
    notes += [f"{grant.named} is granted but does not exist" for grant in missing]
    return Grants(read, write, denied, notes)


def plan_mounts(grants: Grants, view: View, code: Sequence[str]) -> list[Mount]:
    """Mount all that is granted read-only. The broker makes the changes that the profile allows."""
    granted = [grant.real for grant in (*grants.read, *grants.write)]
    sources = [*granted, *map(Path, code)]
    places = {place: real for real in sources if real.exists() for place in view.places(real)}
    outermost: list[Mount] = []
    for place in sorted(places, key=lambda place: place.split("/")):
        if not (outermost and covers([outermost[-1].path], place)):
            only_code = not any(real.is_relative_to(places[place]) for real in granted)
            outermost.append(Mount(places[place], place, programs_only=only_code))
    return outermost


def plan_covers(secrets: Iterable[str], mounts: Sequence[Mount], blank: Path) -> list[Mount]:
    """Put something empty that nobody may open over each secret. `blank` is a folder to make those in."""
    (blank / "folder").mkdir(0)
    (blank / "file").touch(0)
    paths = set(map(Path, secrets))
    return [
        Mount(blank / ("folder" if path.is_dir() else "file"), str(mount.path / path.relative_to(mount.source)))
        for path in paths
        for mount in mounts
        if path.is_relative_to(mount.source) and paths.isdisjoint(path.parents)
    ]


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _granted(entry: str, view: View, writable: bool, notes: list[str]) -> Grant | None:
    path = view.real(entry)
    if path is None:
        fix = "name a real one with `workspace` in the profile, or --workspace"
        notes.append(f"{WORKSPACE} is none of your folders: {fix}")
        return None
    real = path.resolve()
    if covers(_ALWAYS_THERE, str(real)) and not writable:
        return None if is_mounted(real) else Grant(path, view.follow(path))
    if str(real) in ("/", "/tmp", "/etc", "/home", "/var") or covers((*_ALWAYS_THERE, "/dev"), str(real)):
        raise BellglassError(f"The profile grants {real}, which belongs to the sandbox", "Grant a narrower folder")
    # The workspace's content is anyone's, so a link in it must not choose what is mounted.
    if view.workspace and covers([WORKSPACE], entry) and not real.is_relative_to(view.workspace):
        raise BellglassError(f"{path} is a link out of the workspace", "Remove it, or grant its target by name")
    if writable and entry.endswith("/") and not os.path.lexists(real):
        real.mkdir(parents=True)
    return Grant(path, view.follow(path))
