"""The share of a subject's statements that ran."""

import msgspec


class FileReach(msgspec.Struct, frozen=True):
    path: str
    language: str
    statements: int
    ran: int
    """With those that were forced."""
    forced: int
    missed: tuple[tuple[int, int], ...]
    """First and last lines."""


class Reach(msgspec.Struct, frozen=True):
    statements: int
    ran: int
    forced: int
    files: tuple[FileReach, ...]
