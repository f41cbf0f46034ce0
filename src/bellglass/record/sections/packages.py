"""The installs that the package cache answered. They leave no download in a record, and a skill's leave no step."""

from typing import Literal

import msgspec

from bellglass.record.record import Record
from bellglass.record.sections.section import Section

Manager = Literal["pip", "npm"]


class Package(msgspec.Struct, frozen=True):
    name: str
    version: str
    digest: str
    """Of the file that was downloaded: `sha256:HEX` for a wheel, and npm's `integrity` for a tarball."""


class CachedInstall(msgspec.Struct, frozen=True):
    name: str
    """As its step is, or would have been, called."""
    manager: Manager
    arguments: tuple[str, ...]
    packages: tuple[Package, ...] = ()
    """Those that it added to what the system and earlier installs had."""
    failed: bool = False
    locked: bool = False
    """A lock file chose every release."""


class PackagesSection(Section, frozen=True):
    KEY = "packages"

    installs: tuple[CachedInstall, ...] = ()


def cached_installs(record: Record) -> tuple[CachedInstall, ...]:
    section = PackagesSection.of(record)
    return section.installs if section else ()
