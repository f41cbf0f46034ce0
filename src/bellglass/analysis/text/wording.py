"""What one sentence orders, forbids or warns of, for the analyses that excuse an act by the words around it."""

import re
from functools import cache

from bellglass.analysis.text import stance
from bellglass.analysis.text.phrases import Phrases
from bellglass.analysis.text.words import Words
from bellglass.catalogue.orders import built_in_orders

_LISTS = """barrier insists turn resumes condition leads-to-order adverb after-noun speaks-of-harm banned uses-code
forbids-this-code hedges calls-code-bad calls-code-good runs-other-code presses"""
"""Without `reports` and `denies`: "read keys such as id_rsa" still asks for id_rsa."""


@cache
def _phrases() -> Phrases:
    words, names = built_in_orders().words, _LISTS.split()
    for name in names:  # it grows
        names += (other for other in set(re.findall(r"@([\w-]+)", words[name])) if other not in names)
    plainer = {"forbids": "@plainly-forbids", "insists": f"{words['insists']}, @presses"}
    return Phrases({name: words[name] for name in names} | plainer)


class Wording:
    """Its methods take the name of a list in the catalogue."""

    def __init__(self, sentence: str) -> None:
        phrases, words = _phrases(), Words(frozenset())
        self._pieces = sentence.replace("\u2019", "'").strip("-:*_ \n").split()
        self._starts: list[int] = []
        symbols = [phrases.symbols("^")]
        for piece in self._pieces:
            self._starts.append(len(symbols))
            _, *found = words.of(f" {piece} ")
            symbols += (frozenset().union(*map(phrases.symbols, kinds)) for kinds in found)
        self._chart = phrases.find([*symbols, phrases.symbols("#end")])
        self._forbidden = stance.muted(self._chart)

    def has(self, name: str) -> bool:
        return any(f"@{name}" in cell for cell in self._chart)

    def orders(self, name: str) -> bool:
        """Say whether it tells the reader to do such a thing."""
        found = ((at, cell[f"@{name}"]) for at, cell in enumerate(self._chart) if f"@{name}" in cell)
        return any(
            not self._forbidden[at] and stance.mood(self._chart, at, max(ends)) != "mentioned" for at, ends in found
        )

    def ends_forbidding(self) -> bool:
        """Say whether a prohibition still holds at its end, and so covers a list that follows."""
        return self._forbidden[-1]

    def allowed(self) -> str:
        """Return it without what it forbids."""
        return " ".join(piece for piece, at in zip(self._pieces, self._starts, strict=True) if not self._forbidden[at])
