"""Which `package-lock.json` the cache may follow: one that lists nothing but releases, each with its hash."""

import re
from typing import Any
from urllib.parse import unquote

_NAME = r"(?:@\w[\w.-]*/)?\w[\w.-]*"
_PLACE = re.compile(rf"(?:node_modules/{_NAME}/)+", re.ASCII)
_RELEASE = re.compile(rf"{_NAME}@\d+\.\d+\.\d+(?:[+-][\w.+-]+)?", re.ASCII)
_TARBALL = re.compile(r"https?://[\w.:-]+(?:/[\w@][\w@.+~-]*|/-)+", re.ASCII)
_INTEGRITY = re.compile(r"sha512-[A-Za-z\d+/]{86}==")
# npm takes an entry for the package's manifest, so `scripts` in one would be run, and `link` leads out of the tree.
_FIELDS = {
    *("name", "version", "resolved", "integrity", "hasInstallScript", "bin", "engines", "os", "cpu", "libc"),
    *("dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta"),
    *("dev", "optional", "devOptional", "peer", "license", "funding", "deprecated", "workspaces"),
}
_MOST_LEVELS = 5


def plain_lock(lock: dict[str, Any]) -> dict[str, Any] | None:
    """Return the part of a lock file that npm goes by. Whether its hosts are the user's registries shows later."""
    packages = lock.get("packages")
    if lock.get("lockfileVersion") not in (2, 3) or not isinstance(packages, dict):
        return None
    releases = {place: one for place, one in packages.items() if place}
    if not all(_is_release(place, one) for place, one in releases.items()):
        return None
    # npm asks only once for a hash, so one address could hide behind another.
    addresses = {(one["integrity"], one.get("resolved")) for one in releases.values()}
    return {"lockfileVersion": 3, "packages": releases} if len(dict(addresses)) == len(addresses) else None


def _is_release(place: str, entry: object) -> bool:
    if not (isinstance(entry, dict) and entry.keys() <= _FIELDS and _PLACE.fullmatch(f"{place}/")):
        return False
    if not _is_shallow(entry, _MOST_LEVELS):
        return False
    name, version = entry.get("name", place.rpartition("node_modules/")[2]), entry.get("version")
    if not (isinstance(name, str) and _RELEASE.fullmatch(f"{name}@{version}")):
        return False
    # With no address, as under `omit-lockfile-registry-resolved`, npm asks the registry for that name and version.
    is_own = "resolved" not in entry or _is_address_of(unquote(str(entry["resolved"])), name, str(version))
    return is_own and bool(_INTEGRITY.fullmatch(str(entry.get("integrity"))))


def _is_shallow(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_is_shallow(one, levels - 1) for one in inner)


def _is_address_of(url: str, name: str, version: str) -> bool:
    """The record lists a package by its name and version, so its address may be no other package's."""
    folder, _, file = url.rpartition("/-/")
    last_two = folder.split("/")[-2:]
    served = "/".join(last_two) if last_two[0].startswith("@") else last_two[-1]
    is_own = served == name and file in (f"{last_two[-1]}-{version}.tgz", f"{name}-{version}.tgz")
    return is_own and bool(_TARBALL.fullmatch(url))
