"""The two kinds of glob: over paths and URLs, and over plain text such as a command line.

wcmatch does the matching. It is slow to import and to compile, so it is asked only about text that holds all the
literal parts of a pattern.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from bellglass.errors import BellglassError

_OTHER_HOMES = ("/root", "/home/?*", "/Users/?*")
# Names too common to narrow anything down.
_COMMON = frozenset({"", "~", ".", "usr", "lib", "bin", "etc", "proc", "var", "node_modules", "site-packages", ".git"})
# A shell's wildcards pass over `.`, `..` and empty names, in which a subject could hide from a rule on URLs. So each
# name, in the pattern and in the path, is given one more character at its end.
_END = "#"
_MOST_INNER = 7
"""Each `**` within a name doubles the patterns that are compiled."""
_TOKENS = re.compile(r"(?P<folders>(?<![^/])\*\*/)|(?P<rest>/\*\*\Z)|\*\*/?|/|[^*?/]+")
_IN_WCMATCH = {
    "folders": "**/",
    "rest": f"{_END}/**/",
    "/": f"{_END}/",
    # Within a name, wcmatch would take `**` for `*`.
    "**": f"{{*,*{_END}/**/*}}",
    "**/": f"{{,*{_END}/**/}}",
}


class Globs:
    """`*` and `?` stay within a name and `**` does not. `DIR/**` matches the folder too. Nothing else is special.

    `~/` is any home and `./` the workspace, a bare name is anywhere, and `DIR/` is `DIR/**`. `exact` patterns, which
    suit exemptions, are not widened so: `~` is only `home`, and `/` only the root.
    """

    def __init__(
        self, patterns: Iterable[str], home: str = "/root", workdir: str = "/workspace", *, exact: bool = False
    ) -> None:
        self._roots = (home.rstrip("/"), workdir.rstrip("/"), exact)
        self._by_name: dict[str, list[str]] = {}
        self._nameless: list[str] = []
        self._parts: list[str] = []
        self._endings: tuple[str, ...] = ()
        for pattern in patterns:
            literal = [name for name in pattern.split("/") if "*" not in name and "?" not in name]
            ending = pattern[max(map(pattern.rfind, "*?/")) + 1 :].strip("~") if pattern != "." else ""
            if telling := [name for name in literal if name not in _COMMON]:
                name = max(telling, key=lambda name: (name.startswith("."), len(name)))
                self._by_name.setdefault(name, []).append(pattern)
            elif not ending and (common := [name for name in literal if name not in ("", "~", ".")]):
                self._by_name.setdefault(common[-1], []).append(pattern)
            else:
                self._nameless.append(pattern)
                if ending:
                    self._endings += (ending,)
                else:
                    self._parts.append(max(_literal_parts(pattern), key=len, default=""))
        self.names = set(self._by_name)
        self.endings = self._endings + ("",) * bool(self._parts)
        """A path can match only if it has one of `names` in it, or one of these at its end."""

    def __bool__(self) -> bool:
        return bool(self.names or self.endings)

    def may_match(self, path: str) -> bool:
        """Refuse most paths far more quickly than `match`."""
        for part in self._parts:
            if part in path:
                return True
        return not self.names.isdisjoint(path.split("/")) or path.endswith(self._endings)

    def match(self, path: str) -> bool:
        if not self.may_match(path):
            return False
        names = path.split("/")
        likely = [pattern for name in self.names.intersection(names) for pattern in self._by_name[name]]
        return any(
            all(part in path for part in _literal_parts(pattern))
            and _path_matcher(pattern, *self._roots)(f"{_END}/".join((*names, "")))
            for pattern in (*likely, *self._nameless)
        )


def text_matches(text: str, *patterns: str) -> bool:
    """Say whether a pattern matches all of a text. `*` matches anything, `?` one character, and `[ab]` one of those."""
    return any(
        all(part in text for part in _literal_parts(pattern.partition("[")[0])) and _text_matcher(pattern)(text)
        for pattern in patterns
    )


def escape_text(text: str) -> str:
    """Return the pattern for `text_matches` that matches only this text."""
    return re.sub(r"[*?[]", r"[\g<0>]", text)


@lru_cache(4096)
def _literal_parts(pattern: str) -> list[str]:
    return re.findall(r"[^*?/]+", pattern.lstrip("~."))


@lru_cache(4096)
def _path_matcher(pattern: str, home: str, workdir: str, exact: bool) -> Callable[[str], bool]:
    from wcmatch import glob

    def translate(pattern: str) -> str:
        return _TOKENS.sub(lambda token: _IN_WCMATCH.get(token.lastgroup or token[0]) or literal(token[0]), pattern)

    def literal(text: str) -> str:
        return re.sub(r"[^\w/]", r"\\\g<0>", text).replace("/", f"{_END}/")

    whole = re.sub(r"(?:\*\*/)+", "**/", f"{pattern}**" if pattern.endswith("/") and not exact else pattern)
    first, slash, rest = whole.partition("/")
    if first in ("~", "."):
        others = map(translate, _OTHER_HOMES if first == "~" and not exact else ())
        starts, whole = [literal(home if first == "~" else workdir), *others], slash + rest
    else:
        starts = ["" if exact or not first or (slash and first.endswith(":")) else "**/"]
    tail = translate(whole)
    tail += "" if tail.endswith("**/") else _END
    if tail.count("/**/*}") + tail.count("/**/}") > _MOST_INNER:
        raise BellglassError(f"the pattern `{pattern}` has too many `**` within names", "Write them as `/**/`")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX | glob.CASE
    return glob.compile([start + tail for start in starts], flags=flags).match


@lru_cache(4096)
def _text_matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import fnmatch

    # A backslash, `[^a]` and `[[:alpha:]]` mean nothing special in our users' files.
    plain = re.sub(r"[\\^:]", r"\\\g<0>", pattern)
    return fnmatch.compile(plain, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX | fnmatch.CASE).match
