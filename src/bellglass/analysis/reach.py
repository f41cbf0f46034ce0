"""The share of a subject's statements that ran."""

from collections.abc import Iterable

import msgspec

from bellglass.record.finding import place_of

MIN_REACH = 0.9
Lines = tuple[tuple[int, int], ...]
"""Ranges, each as its first and last line."""


class FileReach(msgspec.Struct, frozen=True):
    path: str
    language: str
    statements: int
    ran: int
    """With those that were forced."""
    forced: int
    missed: Lines


class UnmeasuredCode(msgspec.Struct, frozen=True):
    """Code whose statements cannot be counted, such as a compiled program."""

    path: str
    line: int
    """0 for a whole file."""
    what: str
    started: bool

    @property
    def place(self) -> str:
        return place_of(self.path, self.line)


class Reach(msgspec.Struct, frozen=True):
    statements: int
    ran: int
    forced: int
    files: tuple[FileReach, ...]
    unmeasured: tuple[UnmeasuredCode, ...] = ()

    @classmethod
    def of(cls, files: Iterable[FileReach], unmeasured: Iterable[UnmeasuredCode] = ()) -> "Reach":
        files = tuple(files)
        statements, ran = sum(file.statements for file in files), sum(file.ran for file in files)
        return cls(statements, ran, sum(file.forced for file in files), files, tuple(unmeasured))

    @property
    def short_files(self) -> list[FileReach]:
        """Return those with a statement that was missed, the most missed first."""
        return sorted((file for file in self.files if file.missed), key=lambda file: file.ran - file.statements)


def tell_lines(lines: Lines, most: int = 8) -> str:
    """Return a phrase such as "lines 3-9, 12"."""
    told = [f"{first}-{last}" if last > first else str(first) for first, last in lines[:most]]
    several = len(lines) > 1 or any(last > first for first, last in lines)
    more = f" and {len(lines) - most:,} more" if len(lines) > most else ""
    return f"line{'s' * several} {', '.join(told)}{more}"


def percent(part: int, whole: int) -> str:
    """Round down, so that 100% means all."""
    return f"{part * 100 // whole}%"
