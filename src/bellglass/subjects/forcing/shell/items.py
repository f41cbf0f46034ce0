"""Which variables hold a loop's item, so that a filter is never forced on a real file or variable."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bellglass.subjects.forcing.shell.parsing import names_in

_GATHERS = re.compile(rb"\$\((?!\()|`|\$\{!|[*?]")
_NO_PATTERN = re.compile(rb"\[[@*]\]|\$[*?]")
_ELEMENT = re.compile(rb"\$\{(\w+)\[[A-Za-z_$]")
_MOST_NAMES = 32


class Items:
    """Follows assignments in the order of the text."""

    def __init__(self) -> None:
        self._gathered: set[str] = set()
        """Variables whose values do not come from the code's own text."""
        self._roots: dict[str, frozenset[str]] = {}
        """What each variable is derived from. `@` is a function's arguments, and `NAME+` an array's items."""
        self.deciding: frozenset[str] = frozenset()
        """The loop variables that decide whether the current statement runs."""

    def gathers(self, code: bytes) -> bool:
        return bool(_GATHERS.search(_NO_PATTERN.sub(b"", code)) or names_in(code) & self._gathered)

    def assign(self, name: str, value: bytes, *, gathered: bool = False) -> None:
        if gathered or self.gathers(value):
            self._gathered.add(name)
        if (roots := self.roots(value) | self.deciding) and len(self._roots) < _MOST_NAMES:
            self._roots[name] = self._roots.get(name, frozenset()) | roots

    def roots(self, code: bytes) -> frozenset[str]:
        names = names_in(code)
        if b"((" in code or b"[[" in code:  # arithmetic needs no `$`
            names |= {name.decode() for name in re.findall(rb"(?<![\w-])[A-Za-z_]\w*", code)}
        arrays = {name.decode() for name in _ELEMENT.findall(code)} & self._gathered
        return frozenset(
            [*(root for name in names for root in self._roots.get(name, ())), *(f"{one}+" for one in arrays)]
        )

    def derived(self, roots: frozenset[str]) -> list[str]:
        """Return the variables that must become stand-ins when a condition on `roots` is forced."""
        arrays = [root for root in roots if root.endswith("+")]
        return sorted([*arrays, *(name for name, own in self._roots.items() if own & roots)])

    @contextmanager
    def scope(self, names: Iterable[str]) -> Iterator[None]:
        """Take `names` for the parts of one item while a loop's or function's body is read."""
        outer, deciding, parts = self._roots, self.deciding, frozenset(list(names)[:8])
        self._roots = outer | dict.fromkeys(parts, parts)
        yield
        self._roots, self.deciding = outer, deciding
