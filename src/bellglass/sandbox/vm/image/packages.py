"""Getting the guest's packages from wherever the host's own apt gets them."""

import re
from dataclasses import dataclass
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.sandbox.programs import call

_KERNELS = {"Debian": "linux-image-cloud-amd64", "Ubuntu": "linux-image-virtual"}
_UPDATE = "Run `sudo apt-get update`, and check that apt can install packages"
_KERNEL_PACKAGE = re.compile(r"^\s*(?:Pre)?Depends: (linux-(?:image|modules|binary)-\d\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Archive:
    origin: str
    suite: str
    sources: tuple[str, ...]
    """Lines for `sources.list`."""
    options: tuple[str, ...]
    """Lines for `apt.conf`: the host's proxies, trusted keys and logins."""


def host_archive() -> Archive:
    """Ask apt for the distribution's own repositories. Those of third parties are left out."""
    fields = "$(ORIGIN)\t$(CODENAME)\t$(REPO_URI)\t$(RELEASE)\t$(COMPONENT)"
    listing = call(["apt-get", "indextargets", "--format", fields, "Identifier: Packages"], _UPDATE).decode()
    settings = call(["apt-config", "dump"], _UPDATE).decode()
    return parse_archive(listing, settings)


def parse_archive(listing: str, settings: str) -> Archive:
    rows = [row for line in listing.splitlines() if len(row := line.split("\t")) == 5 and row[0] in _KERNELS]
    if not rows:
        raise BellglassError("apt knows no Debian or Ubuntu repository to build the guest from", _UPDATE)
    origin, suite = rows[0][0], rows[0][1].partition("-")[0]
    sources = dict.fromkeys(
        f"deb {address} {release} {component}"
        for _, codename, address, release, component in rows
        if codename.partition("-")[0] == suite and not release.endswith("-backports")
    )
    options = [line for line in settings.splitlines() if re.match(r'Acquire::https?::\S+ ".+";', line, re.IGNORECASE)]
    options += ['Dir::Etc::netrc "/etc/apt/auth.conf";', 'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";']
    return Archive(origin, suite, tuple(sources), tuple(options))


def unpack_kernel(archive: Archive, folder: Path) -> None:
    """Unpack the kernel, its modules and BusyBox into `folder`. Nothing is installed on the host."""
    names: list[str] = []
    asked = [_KERNELS[archive.origin]]
    while asked:
        needs = call(["apt-cache", "depends", "--important", *asked], _UPDATE).decode()
        asked = [name for name in dict.fromkeys(_KERNEL_PACKAGE.findall(needs)) if name not in names]
        names += asked
    if not names:
        raise BellglassError(f"apt has no kernel behind {_KERNELS[archive.origin]}", _UPDATE)
    call(["apt-get", "download", "-qq", "busybox-static", *names], _UPDATE, cwd=folder)
    for package in folder.glob("*.deb"):
        call(["dpkg-deb", "--extract", package, folder], "Check that the cache's disk has room")
