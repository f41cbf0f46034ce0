"""The programs that the kernel starts in order to run a script."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_MAX_CHAIN = 4


def shebang(file: Path) -> list[str]:
    """Return the words of a script's `#!` line. Any other file gives none."""
    if not os.path.isfile(file):
        return []
    try:
        with file.open("rb") as script:
            line = script.readline(256)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") and b"\0" not in line else []


def interpreters(file: Path, search_path: str = _SYSTEM_PATH) -> list[str]:
    """Return what a script's `#!` line leads to, looking through `env`."""
    found: list[str] = []
    while (words := shebang(file)) and len(found) < _MAX_CHAIN:
        found.append(words[0])
        named = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if os.path.basename(words[0]) == "env" and named and (program := shutil.which(named[0], path=search_path)):
            found.append(program)
        file = Path(found[-1])
    return found


def with_interpreters(programs: Iterable[str], on_host: Callable[[str], Path] = Path) -> list[str]:
    """Add the interpreters of those programs that are scripts, since Landlock must allow both."""
    return list(dict.fromkeys(name for program in programs for name in (program, *interpreters(on_host(program)))))
