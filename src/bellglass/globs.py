"""Sets of path patterns that are cheap to make and quick to say no."""

import re
from collections.abc import Iterable
from functools import cached_property

_ANY_HOME = r"/root|/home/[^/]+|/Users/[^/]+"
_TOKENS = re.compile(r"/\*\*\Z|\*\*/|\*\*|\*|\?|[^*?/]+|/")
_WILDCARDS = {"/**": "(?:/.*)?", "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
# Names too common to narrow anything down.
_COMMON = frozenset({"", "~", ".", "usr", "lib", "bin", "etc", "proc", "var", "node_modules", "site-packages", ".git"})


class Globs:
    """`*` stays within a name and `**` does not, `~/` is any home, `./` the workspace, and a bare name is anywhere.

    Most patterns hold a literal name or ending. Paths without one of them are refused before any regex is compiled.
    """

    def __init__(self, patterns: Iterable[str], home: str = "/root", workdir: str = "/workspace") -> None:
        self._patterns = tuple(patterns)
        self._roots = {"~": f"(?:{re.escape(home.rstrip('/'))}|{_ANY_HOME})", ".": re.escape(workdir.rstrip("/"))}
        self.names: set[str] = set()
        self.endings: tuple[str, ...] = ()
        for pattern in self._patterns:
            literal = [name for name in pattern.split("/") if "*" not in name and "?" not in name]
            if telling := [name for name in literal if name not in _COMMON]:
                self.names.add(max(telling, key=lambda name: (name.startswith("."), len(name))))
            elif ending := pattern[max(map(pattern.rfind, "*?/")) + 1 :].strip("~"):
                self.endings += (ending,)
            elif common := [name for name in literal if name not in ("", "~", ".")]:
                self.names.add(common[-1])
            else:
                self.endings += ("",)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, path: str) -> bool:
        if self.names.isdisjoint(path.split("/")) and not path.endswith(self.endings):
            return False
        return self._regex.fullmatch(path) is not None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile("|".join(map(self._translate, self._patterns)), re.DOTALL)

    def _translate(self, pattern: str) -> str:
        if pattern.endswith("/"):
            pattern += "**"
        first, slash, rest = pattern.partition("/")
        if first in self._roots:
            start, pattern = self._roots[first], slash + rest
        else:
            start = "" if not first or first == "**" or (slash and first.endswith(":")) else _WILDCARDS["**/"]
        return start + "".join(_WILDCARDS.get(token) or re.escape(token) for token in _TOKENS.findall(pattern))
