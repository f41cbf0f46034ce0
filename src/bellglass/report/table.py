"""Several vetted subjects under `--verbose`: the findings and gaps of each, and then one table."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from bellglass.analysis.judgement import Judgement, Verdict, combined
from bellglass.analysis.waiving import UNUSED
from bellglass.report.overview import Group, Part, tally, title
from bellglass.report.terminal import printable
from bellglass.report.text import WIDTH, advice, basis, finding_blocks, styled, waived_lines, wrap

_LONGEST_NAME = 46
_VERDICT_WIDTH = len("  inconclusive  ")


def render_table(groups: Sequence[Group], *, kept: bool) -> str:
    parts = [part for group in groups for part in group.parts]
    whole = combined([("", part.judgement) for part in parts])
    doubted = [part for part in parts if part.judgement.findings or part.judgement.verdict == "inconclusive"]
    blocks = [block for part in doubted for block in _details(part, kept)]
    blocks.append(advice([one for part in doubted for one in part.judgement.findings]))
    waived = [f"{line} [{_label(part)}]" for part in parts for line in waived_lines(part.judgement.waived)]
    blocks += [[*waived, *notes(parts)], list(_table(groups))]
    blocks.append([*(records_line(parts) if kept else ()), verdict_line(groups, whole)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def verdict_line(groups: Sequence[Group], whole: Judgement) -> str:
    counts = groups[0].counts if len(groups) == 1 else tally(group.verdict for group in groups)
    said = f"Verdict on {printable(title(groups), 100)}: {styled(whole.verdict)} ({counts})"
    return ". ".join(filter(None, (said, basis(whole))))


def _label(part: Part) -> str:
    origin = part.origin
    return printable(f"{origin.plugin}: " * bool(origin.plugin) + origin.part, 100)


def _details(part: Part, kept: bool) -> Iterator[list[str]]:
    judgement = part.judgement
    lines = [f"{style(f'== {_label(part)}', bold=True)}: {styled(judgement.verdict)}"]
    where = [f"In {part.place}."] * bool(part.place) + [f"Record: {part.record.path}"] * kept
    lines += [printable(" ".join(where), 400)] if where else []
    if judgement.findings:
        yield lines
        yield from finding_blocks(judgement)
        lines = ["There may be more, because:"] if judgement.doubts else []
    yield lines + [line for reason in judgement.doubts for line in wrap(printable(reason, 400), "- ")]


def notes(parts: Sequence[Part]) -> Iterator[str]:
    about: dict[str, list[Part]] = {}
    for part in parts:
        for note in part.judgement.notes:
            about.setdefault(note, []).append(part)
    for note, (first, *others) in about.items():
        # That a waiver is of no use is said of no part in particular.
        whose = "" if note.startswith(UNUSED) else f" [{_label(first)}{f' and {len(others)} more' * bool(others)}]"
        yield f"Note: {printable(note, 300)}{whose}"


def _table(groups: Sequence[Group]) -> Iterator[str]:
    rows: list[tuple[str, Verdict, str, str, bool]] = []
    alike = Counter(one.origin.part for group in groups if not group.is_plugin for one in group.parts)
    for group in groups:
        if group.is_plugin:
            rows.append(("", group.verdict, f"plugin {group.name}", f"{group.source}: {group.counts}", True))
        for one in group.parts:
            # Only their places tell subjects of one name apart.
            place = f"{one.place}: " if one.place and not group.is_plugin and alike[one.origin.part] > 1 else ""
            rows.append(("  " * group.is_plugin, one.judgement.verdict, one.origin.part, place + one.gist, False))
    names = [indent + printable(name, _LONGEST_NAME - len(indent)) for indent, _, name, *_ in rows]
    width = max(map(len, ("Subject", *names)))
    yield style(f"{'Verdict':{_VERDICT_WIDTH}}{'Subject':{width}}  Why", bold=True)
    for (indent, verdict, _, why, is_plugin), name in zip(rows, names, strict=True):
        gap = " " * (_VERDICT_WIDTH - len(indent + verdict))
        # A plugin's place is what a waiver names, so it is not cut.
        said = printable(why, 400 if is_plugin else max(WIDTH - _VERDICT_WIDTH - width - 2, 40))
        yield f"{indent}{styled(verdict)}{gap}{style(name.ljust(width), bold=not indent)}  {said}".rstrip()


def records_line(parts: Sequence[Part]) -> list[str]:
    folders = {os.path.dirname(part.record.path) or "." for part in parts}
    where = f"Records: {printable(folders.pop())}. " if len(folders) == 1 else ""
    return [f"{where}`bellglass check` on one of them tells more."]
