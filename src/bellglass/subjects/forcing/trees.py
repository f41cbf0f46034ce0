"""Parsing with tree-sitter, in bounded time."""

import time

from tree_sitter import Language, Node, Parser

TOO_HARD = "it is too hard to parse"


class TooHardError(Exception):
    """The parser takes quadratic time over some broken code."""


def deadline_for(code: bytes) -> float:
    """Return the thread's CPU time by which all parsing of a source must end: many times what valid code needs."""
    return time.thread_time() + 2 + len(code) / 200_000


def check_time(deadline: float) -> None:
    if time.thread_time() >= deadline:
        raise TooHardError


def tree(language: Language, code: bytes, deadline: float) -> Node:
    def read(offset: int, _: object) -> bytes:
        return code[offset : offset + 256] if time.thread_time() < deadline else b""

    root = Parser(language).parse(read).root_node
    check_time(deadline)
    return root
