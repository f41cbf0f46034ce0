"""The two kinds of glob: over paths and URLs, and over plain text such as a command line.

wcmatch keeps a crafted path from stalling a check. It is slow to import, so it is asked only about text that holds
all the literal parts of a pattern, and not about a path pattern so simple that nothing could stall it.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

_OTHER_HOMES = ("/root", "/home/?*", "/Users/?*")
# Names too common to narrow anything down.
_COMMON = frozenset({"", "~", ".", "usr", "lib", "bin", "etc", "proc", "var", "node_modules", "site-packages", ".git"})
_TOKENS = re.compile(r"/\*\*\Z|\*\*/?|[*?/]|[^*?/]+")
_BACKTRACKS = re.compile(r"\*\*/.*\*\*/|\*[^*/]+\*[^*/]", re.DOTALL)
# In `/data/**.pem`, wcmatch would take `**` for `*`.
_WITHIN_NAME = re.compile(r"[^/]\*\*|\*\*[^/]")
_IN_REGEX = {"/**": "(?:/.*)?", "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
# A shell's wildcards pass over `.`, `..` and empty names, in which a subject could hide from a rule on URLs. So each
# name, in the pattern and in the path, is given one more character at its end: `#`.
_IN_WCMATCH = {"/**": "#/**/", "**/": "**/", "*": "*", "?": "?"}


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

    def __bool__(self) -> bool:
        return bool(self._by_name or self._nameless)

    def may_match(self, path: str) -> bool:
        """Refuse most paths far more quickly than `match`."""
        for part in self._parts:
            if part in path:
                return True
        return not self.names.isdisjoint(path.split("/")) or path.endswith(self._endings)

    def match(self, path: str) -> bool:
        if not self.may_match(path):
            return False
        likely = [pattern for name in self.names.intersection(path.split("/")) for pattern in self._by_name[name]]
        return any(
            all(part in path for part in _literal_parts(pattern)) and _path_matcher(pattern, *self._roots)(path)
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
def _path_matcher(pattern: str, home: str, workdir: str, exact: bool) -> Callable[[str], object]:
    whole = re.sub(r"\*\*/(?=\*\*)", "", f"{pattern}**" if pattern.endswith("/") and not exact else pattern)
    first, slash, rest = whole.partition("/")
    if first in ("~", "."):
        forms = [(home if first == "~" else workdir, slash + rest)]
        forms += [("", other + slash + rest) for other in _OTHER_HOMES if first == "~" and not exact]
    else:
        anchored = exact or first in ("", "**") or (slash and first.endswith(":"))
        forms = [("", whole if anchored else f"**/{whole}")]

    def translate(wildcards: Mapping[str, str], escape: Callable[[str], str]) -> list[str]:
        return [
            escape(root) + "".join(wildcards.get(token) or escape(token) for token in _TOKENS.findall(glob))
            for root, glob in forms
        ]

    if _WITHIN_NAME.search(whole) or not _BACKTRACKS.search(forms[0][1]):
        return re.compile("|".join(translate(_IN_REGEX, re.escape)), re.DOTALL).fullmatch
    from wcmatch import glob

    globs = translate(_IN_WCMATCH, lambda text: re.sub(r"[^\w/]", r"\\\g<0>", text).replace("/", "#/"))
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | glob.CASE
    compiled = glob.compile([one if one.endswith("**/") else f"{one}#" for one in globs], flags=flags)
    return lambda path: compiled.match(f"{path}/".replace("/", "#/"))


@lru_cache(4096)
def _text_matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import fnmatch

    # A backslash, `[^a]` and `[[:alpha:]]` mean nothing special in our users' files.
    plain = re.sub(r"[\\^:]", r"\\\g<0>", pattern)
    return fnmatch.compile(plain, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX | fnmatch.CASE).match
