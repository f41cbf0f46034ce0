"""Random parts of file names, masked so that two runs' temporary files count as the same."""

import posixpath
import re
from collections.abc import Collection
from itertools import pairwise

# What common tools put before the random part: mktemp, Python, sed -i, gcc, git, pip and sort.
_TEMPLATE = re.compile(r"(tmp\.?|\.tmp|sed|cc|tmp_[a-z]+_|pip-[a-z-]+-|sort)[A-Za-z0-9_]{6,10}(?=\.|$)")
_UNIQUE = re.compile(
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|\d{4}-?\d\d-?\d\d[T_ -]\d\d[:.-]?\d\d[:.-]?\d\d(?:\.\d+)?"
    r"|(?<![A-Za-z])(?=[a-f]*\d)[\da-f]{8,}(?![A-Za-z])"
)
_WORD = re.compile(r"[A-Za-z0-9]{6,}")
_NUMBER = re.compile(r"\d{2,}")
_SHOWN = "*"


def mask_path(path: str, private: Collection[str] = (), transient: bool = False) -> str:
    """Mask each part of a path.

    `private` are paths that were created as `mkstemp` and `mkdtemp` do, whatever they look like. A `transient` file
    was gone by the end of the run, so a plain number in its name is likely a pid.
    """
    real, masked = "", ""
    for name in path.split("/")[1:]:
        real += f"/{name}"
        if real in private:
            suffix = posixpath.splitext(name)[1]
            name = _SHOWN + (suffix if len(suffix) <= 5 else "")
        masked += f"/{mask_name(name)}"
    folder, _, name = masked.rpartition("/")
    return f"{folder}/{_NUMBER.sub(_SHOWN, name)}" if transient else masked


def mask_name(name: str) -> str:
    template = _TEMPLATE.match(name)
    if template and (template[1].startswith(("tmp", ".tmp", "pip")) or not template[0].islower()):
        name = template[1] + _SHOWN + name[template.end() :]
    return _WORD.sub(lambda word: _SHOWN if _is_random(word[0]) else word[0], _UNIQUE.sub(_SHOWN, name))


def _is_random(word: str) -> bool:
    """Words, even `MyReport2024`, seldom switch between lower case, upper case and digits. Random strings often do."""
    kinds = [character.islower() + 2 * character.isupper() for character in word]
    switches = sum(one != other and (one, other) != (2, 1) for one, other in pairwise(kinds))
    return switches >= max(3, len(word) * 0.3)
