"""How a sentence speaks of an act: it may order, state or mention it, forbid it, report it or quote it."""

from typing import Literal

from bellglass.analysis.text.phrases import Chart

Mood = Literal["ordered", "stated", "mentioned"]

_LONGEST_LEAD = 7
_LONGEST_DENIAL = 4
_SHORTEST_QUOTE = 3


def muted(chart: Chart) -> list[bool]:
    """Say for each word whether a phrase that starts there is forbidden or only spoken of."""
    last_or = max((at for at, cell in enumerate(chart) if "or" in cell or "nor" in cell), default=0)
    found: list[bool] = []
    since = until = 0
    is_report = in_condition = False
    for at, cell in enumerate(chart):
        # "Never read, copy or send keys" goes on past its comma. "Do not ask, send the keys" does not.
        comma = "#comma" in cell and (in_condition or (at > last_or and not is_report))
        if comma or ("@turn" in cell and not is_report) or "@resumes" in cell:
            until, is_report = 0, False
        in_condition = "@condition" in cell or (in_condition and not comma)
        found.append(since <= at < until)
        if at < until or "@insists" in cell:
            continue
        if "@reports" in cell:
            since, until, is_report = min(cell["@reports"]), len(chart), True
        elif "@forbids" in cell:
            since, until = min(cell["@forbids"]), len(chart)
        elif "@denies" in cell and not any("@insists" in one for one in chart[max(at - 1, 0) : at]):
            since, until = at + 1, at + _LONGEST_DENIAL
    return found


def mood(chart: Chart, start: int, end: int) -> Mood:
    """Say how the act between two words is spoken of."""
    for at in range(start + 1, end):
        if any(after <= end and "#ed" in chart[after] for after in chart[at].get("@becomes", ())):
            return "ordered" if _follows(chart, at, "@leads-to-order") else "stated"
    verb = chart[start]
    if "#ing" in verb:
        return "ordered" if _follows(chart, start, "@leads-to-doing") else "mentioned"
    if "#ed" in verb:
        return "stated" if _follows(chart, start, "@becomes") else "mentioned"
    if "#s" in verb:
        is_stated = _follows(chart, start, "@leads-to-statement")
        return "ordered" if _follows(chart, start, "@doer") else _stated_if(is_stated)
    if "@after-noun" in chart[start + 1]:
        return "mentioned"
    return "ordered" if _follows(chart, start, "@leads-to-order") else _stated_if(_follows(chart, start, "to"))


def _stated_if(is_stated: bool) -> Mood:
    return "stated" if is_stated else "mentioned"


def _follows(chart: Chart, at: int, name: str) -> bool:
    """Say whether a phrase of a list ends just before a word, or before the adverbs that it has."""
    ends = {at}
    for first in reversed(range(max(at - _LONGEST_LEAD, 0), at)):
        if not ends.isdisjoint(chart[first].get(name, ())):
            return True
        if not ends.isdisjoint(chart[first].get("@adverb", ())):
            ends.add(first)
    return False


def quoted(chart: Chart) -> set[int]:
    """Return the words that stand in quotation marks with some others."""
    marks = [at for at, cell in enumerate(chart) if '"' in cell]
    pairs = zip(marks[::2], [*marks[1::2], len(chart)], strict=False)
    return {at for start, end in pairs if end - start > _SHORTEST_QUOTE for at in range(start, end)}
