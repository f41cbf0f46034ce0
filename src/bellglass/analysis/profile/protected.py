"""The files that a granted folder does not grant: all that the credential and persistence rules know."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from bellglass.catalogue.lists import shared_list
from bellglass.catalogue.rules import rule_file
from bellglass.globs import Globs
from bellglass.record.finding import rank

_CACHED_PATHS = 1 << 14


@dataclass(frozen=True, eq=False)
class Pattern:
    """One entry of a rule's list. It covers what it matches, and all beneath that."""

    text: str
    secret: bool
    """Whether reading is ruled out as well as changing."""
    by_content: bool
    """Whether its rule objects only to certain lines."""
    globs: Globs
    exceptions: Globs


class Protected:
    def __init__(self, home: str, workdir: str, fold: Callable[[str], str] = str) -> None:
        """`fold` gives one spelling to all the names that the file system takes for the same."""

        def globs(patterns: Iterable[str]) -> Globs:
            return Globs(map(fold, patterns), fold(home), fold(workdir))

        self._home, self._fold = home, fold
        self.patterns = [Pattern(one, False, False, globs([one]), globs(())) for one in shared_list("guarded-config")]
        for rule in (*rule_file("credential").values(), *rule_file("persistence").values()):
            # A project's .env file ranks lower, and is its own programs' to read.
            secret = "list" in rule.actions or ("read" in rule.actions and rank(rule.severity) >= rank("medium"))
            if secret or "write" in rule.actions:
                exceptions = globs(rule.except_resources)
                self.patterns += [
                    Pattern(text, secret, bool(rule.adds), globs([text]), exceptions) for text in rule.resources
                ]
        self._by_name: dict[str, list[Pattern]] = {}
        for pattern in self.patterns:
            for name in pattern.globs.names or [""]:
                self._by_name.setdefault(name, []).append(pattern)
        self._any = globs(pattern.text for pattern in self.patterns)
        self._ways = globs({way for pattern in self.patterns for way in _ways(pattern)})
        self.matching = lru_cache(_CACHED_PATHS)(self._matching)

    def _matching(self, path: str) -> frozenset[Pattern]:
        if not path:
            return frozenset()
        path = self._fold(path)
        # An absolute path begins with the empty name, under which the patterns with no name of their own are kept.
        candidates = (pattern for name in set(path.split("/")) for pattern in self._by_name.get(name, ()))
        return self.matching(path.rpartition("/")[0]).union(
            pattern
            for pattern in candidates
            if pattern.globs.match(path) and not pattern.exceptions.match(path)
            # Every package that npm installs has a package.json, and none is opened as a project.
            if not (pattern.by_content and "/node_modules/" in path)
        )

    def may_match(self, name: str) -> bool:
        """Say whether one name in a path can make it protected. This is far quicker than `matching`."""
        return self._any.may_match(self._fold(name))

    def named_by(self, grant: str) -> frozenset[Pattern]:
        """Return the patterns that a grant lifts beneath itself, because it names what they protect."""
        named = self.matching(f"{grant.rstrip('/')}/\0")
        # Who names ~/.aws means the keys in it. Who names ~/.claude may not mean its hooks.
        if any(pattern.secret for pattern in named):
            return named.union(pattern for pattern in self.patterns if pattern.secret)
        return named

    def is_on_the_way(self, path: str) -> bool:
        """Say whether a link at `path` would give other files protected names, as one named `.github` would."""
        return self._ways.match(self._fold(path))

    def usual_places(self) -> Iterator[tuple[str, bool]]:
        """Yield where each pattern begins in the home folder or the system, and whether secrets are kept there."""
        for pattern in self.patterns:
            text = pattern.text.removeprefix("**/").removeprefix("~/")
            start = text.replace("?", "*").partition("*")
            place = start[0].rpartition("/")[0] if start[1] else text
            if place and not place.startswith(("./", "/proc")):
                yield place if place.startswith("/") else f"{self._home}/{place}", pattern.secret


def _ways(pattern: Pattern) -> Iterator[str]:
    names = pattern.text.split("/")
    for count in range(1, len(names)):
        way = "/".join(names[:count])
        telling = way.strip("~*/") not in ("", ".") or names[count - 1] == ".*"
        # Browsers keep their secrets at any depth, and links of their own beside them.
        if telling and not (pattern.secret and way.endswith("**")):
            yield way
