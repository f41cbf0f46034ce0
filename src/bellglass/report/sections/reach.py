"""How much of a subject's code ran, and what it can do, for the terminal."""

import textwrap
from collections.abc import Sequence

from bellglass.analysis.capability import KINDS, Capability
from bellglass.analysis.reach import Reach, percent, tell_lines
from bellglass.report.terminal import printable

_MOST_FILES = 10
_LONGEST_PATH = 50
_EVIDENCE = {"observed": "", "forced": "when forced: ", "text": "in its text: "}


def reach_lines(reach: Reach) -> list[str]:
    """List the files of which something was missed. The verdict gives the totals."""
    short = reach.short_files
    rows = [
        (_end_of(file.path), f"{file.ran:,} of {file.statements:,} {file.language}", tell_lines(file.missed, 5))
        for file in short[:_MOST_FILES]
    ]
    paths, counts = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    lines = [f"  {path:{paths}}  {count:{counts}}  missed {missed}" for path, count, missed in rows]
    if len(short) > _MOST_FILES:
        lines.append(f"  and {len(short) - _MOST_FILES:,} more files, which `bellglass report` shows")
    for one in reach.unmeasured[:_MOST_FILES]:
        started = "started" if one.started else "never started"
        lines.append(printable(f"  {one.place:{paths}}  not measurable: {one.what}, {started}", 240))
    if len(reach.unmeasured) > _MOST_FILES:
        lines.append(f"  and {len(reach.unmeasured) - _MOST_FILES:,} more that are not measurable")
    title = f"Reach: {percent(reach.ran, reach.statements)} of statements" if reach.statements else "Reach"
    return [title, *lines] if lines else []


def _end_of(path: str) -> str:
    return printable(path if len(path) <= _LONGEST_PATH else "…" + path[1 - _LONGEST_PATH :])


def capability_lines(capabilities: Sequence[Capability], width: int) -> list[str]:
    if not capabilities:
        return ["Capabilities: none seen"]
    lines = ["Capabilities"]
    for kind in KINDS:
        label = f"{kind}s"
        for declared in (False, True):
            if own := [one for one in capabilities if (one.kind, one.declared) == (kind, declared)]:
                start = f"  {label:13}{'declared' if declared else 'not declared':14}"
                text = _listed(own)
                lines += textwrap.wrap(
                    text, width, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False
                )
                label = ""
    return lines


def _listed(capabilities: Sequence[Capability]) -> str:
    parts = []
    for evidence, label in _EVIDENCE.items():
        if names := [printable(one.resource, 70) for one in capabilities if one.evidence == evidence]:
            parts.append(label + ", ".join(names))
    return "; ".join(parts)
