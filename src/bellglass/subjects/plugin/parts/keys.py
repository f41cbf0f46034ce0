"""The keys that users write into their own hooks, scripts and instructions. No record may hold them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.secrets.blanking import COMMAND, READ, RUN
from bellglass.subjects.skill.reading.skill import MAX_DOCUMENT_BYTES
from bellglass.subjects.text.files import format_of

_BYTE_ORDERS = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


def masked_values(value: Any, name: str = "") -> Any:
    """A value's name, such as that of a header or of the option before it, may be all that tells it for a key."""
    if isinstance(value, dict):
        return {key: masked_values(item, f'"{key}": "') for key, item in value.items()}
    if isinstance(value, list):
        options = (f'"{one}": "' if str(one).startswith("--") else name for one in ("", *value))
        return list(map(masked_values, value, options))
    if not isinstance(value, str):
        return value
    value = re.sub(r"(?<!\S)\S+=\S+", lambda assignment: READ(assignment[0]), COMMAND(value))
    return READ(f'{name}{value}"')[len(name) : -1].replace(READ.mask, COMMAND.mask)


def masked_files(root: Path, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each text file that holds a key, as it is without."""
    for name in names:
        if (root / name).stat().st_size <= MAX_DOCUMENT_BYTES:
            data = (root / name).read_bytes()
            encoding = _BYTE_ORDERS.get(data[:2], "utf-8")
            errors = "surrogateescape" if encoding == "utf-8" else "replace"
            text = data.decode(encoding, errors)
            if "\0" not in text[:1024] and (masked := RUN(text)) != text:
                yield name, masked.encode(encoding, errors)


def withheld_code(names: Iterable[str]) -> tuple[Unvetted, ...]:
    """What was withheld from code could have been code itself, or have decided what that does."""
    why = "what looks like a key, which was withheld"
    return tuple(Unvetted(name, why) for name in names if format_of(name) != "markdown")
