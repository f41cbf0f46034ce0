"""What reading one file gives."""

from typing import NamedTuple

from bellglass.record.sections.text import Format

MAX_TEXT = 16 << 20
"""The characters of one subject that are read."""
TOO_MUCH = f"it comes after the first {MAX_TEXT >> 20} MiB of text"


class Piece(NamedTuple):
    """The text of a file or of a part of it, or why there is none."""

    text: str = ""
    format: Format = "plain"
    part: str = ""
    hidden: str = ""
    problem: str = ""

    def within(self, member: str) -> "Piece":
        return self._replace(part=", ".join(filter(None, (member, self.part))))
