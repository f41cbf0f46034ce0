"""What an image adds to the record of a run in it."""

import msgspec

from bellglass.record.finding import Finding
from bellglass.record.sections.section import Section


class BuildResult(msgspec.Struct, frozen=True, kw_only=True):
    """The judgement on one Dockerfile's build. The `image` section lists them under `builds`."""

    dockerfile: str
    record: str
    """Where the build's own record is, on the machine that built it."""
    findings: tuple[Finding, ...] = ()
    doubts: tuple[str, ...] = ()


class ImageSection(Section, frozen=True, kw_only=True):
    KEY = "image"

    source: str
    key: str
    """The hash of the content that it was made from."""
    stand_ins: dict[str, str] = {}
    """The bases that were replaced, and with what."""
    builds: tuple[BuildResult, ...] = ()
