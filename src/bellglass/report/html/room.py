"""How much of each run a page holds, so that its size stays in bounds however large or many its runs are."""

from collections.abc import Sequence
from typing import NamedTuple

from bellglass.analysis.judgement import Verdict


class Room(NamedTuple):
    """The events, programs, requests and lines that a shown finding cites come on top."""

    findings: int
    lines: int
    events: int
    programs: int
    commands: int
    files: int
    traffic: int


_OF_A_RUN = Room(findings=200, lines=20_000, events=250_000, programs=2000, commands=200, files=300, traffic=300)
_OF_A_TABLE = Room(findings=4000, lines=20_000, events=60_000, programs=6000, commands=1500, files=600, traffic=1500)
_LEAST = Room(findings=10, lines=10, events=10, programs=5, commands=2, files=2, traffic=3)
_MOST_EVENTS = 1_000_000
_WEIGHTS: dict[Verdict, int] = {"findings": 10, "inconclusive": 10, "approved": 1, "clean": 1}


def of_runs(count: int) -> list[Room]:
    """Runs that are compared get the same room."""
    events = min(_MOST_EVENTS // count, _OF_A_RUN.events)
    return [_OF_A_RUN._replace(events=events, lines=_OF_A_RUN.lines // count)] * count


def of_subjects(verdicts: Sequence[Verdict]) -> list[Room]:
    """In a table of subjects, the room goes to those that need a decision."""
    whole = sum(_WEIGHTS[verdict] for verdict in verdicts)
    limits = list(zip(_LEAST, _OF_A_TABLE, _OF_A_RUN, strict=True))
    return [
        Room(*(min(max(least, shared * _WEIGHTS[verdict] // whole), most) for least, shared, most in limits))
        for verdict in verdicts
    ]
