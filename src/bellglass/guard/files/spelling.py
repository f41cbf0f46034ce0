"""File systems that know a file by more than one spelling, such as a Windows drive or a share from macOS."""

import os
import re
import unicodedata
from collections.abc import Collection

_IGNORED_ENDING = re.compile(r"(?<=[^/.])[. ]+(?=/|$)")
_SHORT_NAME = re.compile(r"/[^/]{1,6}~\d+(?:\.[^/]{0,3})?(?:/|$)")


def ignores_case(folder: str, names: Collection[str]) -> bool:
    """Try another spelling of one of a folder's `names`. Nothing is written."""
    other = next((name.swapcase() for name in names if name.isascii() and name.swapcase() not in names), None)
    return other is not None and os.path.lexists(f"{folder}/{other}")


def fold(path: str) -> str:
    return _IGNORED_ENDING.sub("", unicodedata.normalize("NFD", path.upper().casefold()))


def has_short_name(path: str) -> bool:
    """Windows also knows `.git` as `GIT~1`, and such a name does not say which file it is."""
    return _SHORT_NAME.search(path) is not None
