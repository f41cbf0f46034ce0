"""Which subject a vet's record is of, and where it came from."""

import posixpath

from bellglass.record.sections.section import Section

LOCK = "bellglass.lock"
"""The usual name of the file of approvals."""
UNKNOWN = ""
"""In place of the hash of a file that could not be read."""
EXECUTABLE = "+x"
"""Ends the hash of a file that may be executed."""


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
    fetched: bool = False
    """It came from `source`, and from no folder of the user's."""
    plugin_folder: str = ""
    """Where its plugin lies, named as `file` is."""
    entry: str = ""
    """Of a fetched plugin: the user's own marketplace file, which lists it."""
    entry_line: int = 0
    path: str = ""
    """The real place on the host of its plugin, or else of `source`, unless it was fetched."""
    files: dict[str, str] = {}
    """A hash of each file that it is made of, by its name within the subject or its plugin."""
    settings: tuple[str, ...] = ()
    """What else it is made of, such as a server's command, with no secret."""
    unfixed: str = ""
    """Why it has no `content`."""
    runs: str = ""
    """Of a server: its package as `npm:NAME` or `pypi:NAME`, its script's name, or its address."""
    release: str = ""
    """The version of that package, if the command names one."""
    program: str = ""
    """Of a server: a hash of its code and of the words that start it, without its package's version."""

    @property
    def part(self) -> str:
        """Its kind and name, as in "command commit" or just "hooks"."""
        return " ".join(dict.fromkeys((self.kind, self.name))).strip()

    @property
    def plugin_place(self) -> str:
        """Where its plugin is kept, which unlike the plugin's name is not of its own choosing."""
        if self.fetched and self.plugin_folder:
            return posixpath.join(self.source, self.plugin_folder).removesuffix("/.")
        return self.plugin_folder
