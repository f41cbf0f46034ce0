"""What Python code imports, and where a skill keeps it."""

import re
from collections.abc import Iterable, Iterator

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)
_WHOLE_IMPORT = re.compile(r"^(?:from +\w[\w.]* +)?import +(?:\(([\w\s,]+)\)|([\w., ]+))", re.MULTILINE)


def imported_modules(source: str) -> Iterator[str]:
    for first, listed in _IMPORT.findall(source):
        yield from [first] if first else re.findall(r"(?:^|,)\s*(\w+)", listed)


def folder_holding(module: str, files: Iterable[str]) -> str:
    """Return the highest folder from which one of these files is imported as `module`, or as a part of it."""
    found = (re.match(rf"(.+?)/{re.escape(module)}(?:/.+)?\.py$", file) for file in files)
    return min((match[1] for match in found if match), key=len, default="")


class EarlierImports:
    """A page imports a library once, and its later examples go on using it."""

    def __init__(self) -> None:
        self._statements: dict[str, str] = {}

    def complete(self, code: str) -> str:
        """Put the imports that a block takes for granted in front of it, and remember its own."""
        own = {
            name.split()[-1].partition(".")[0]: statement[0]
            for statement in _WHOLE_IMPORT.finditer(code)
            for name in (statement[1] or statement[2]).split(",")
            if name.strip()
        }
        used = (name for name in re.findall(r"(?<![\w.])\w+", code) if name in self._statements and name not in own)
        wanted = dict.fromkeys(self._statements[name] for name in used if "__future__" not in code)
        self._statements |= own
        # One that fails must not keep the block from running as far as it would alone.
        return "".join(f"try: {statement}\nexcept BaseException: pass\n" for statement in wanted) + code
