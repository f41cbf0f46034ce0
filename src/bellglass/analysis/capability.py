"""Something that a vetted subject can do, whether or not a rule objects."""

from typing import Literal, get_args

import msgspec

from bellglass.record.finding import Evidence

Kind = Literal["host", "credential", "program", "install", "write"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Capability(msgspec.Struct, frozen=True):
    kind: Kind
    resource: str
    """A host, a secret's path or `$NAME`, a program's name, a package or an installer's URL, or a file or folder."""
    declared: bool
    """The subject's own text or config names it."""
    evidence: Evidence
