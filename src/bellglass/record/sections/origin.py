"""Which subject a vet's record is of, and where it came from."""

from bellglass.record.sections.section import Section


class OriginSection(Section, frozen=True, omit_defaults=True):
    KEY = "origin"

    kind: str
    """`skill` or `server`, or another part of a plugin, such as `command`, `subagent` or `hooks`."""
    name: str
    source: str
    """A path on the host, or without its version a repository's address or a package, such as `npm:NAME`."""
    version: str = ""
    """The commit, or the package's version."""
    plugin: str = ""
    content: str = ""
    """A SHA-256 of all that the subject is made of, wherever it lies. Empty if that is not known."""
    file: str = ""
    """The file that declares it: on the host, or within a fetched source."""
    line: int = 0
