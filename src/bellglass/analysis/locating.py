"""From a finding to the file, and where possible the line, of the skill that caused it."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import product
from pathlib import PurePosixPath

from bellglass import hosts
from bellglass.analysis.context.contents import head
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.context.programs import CODE_SUFFIXES, invocation
from bellglass.record.finding import Condition, Finding, Location
from bellglass.record.record import Record
from bellglass.record.run import SkillPlace

_SHORTEST_CLUE = 3


def locate(record: Record, finding: Finding) -> Location | None:
    """Return the innermost script of a skill behind a finding, or else the line of its text that was run."""
    if finding.condition and (forced := _forced(record, finding, finding.condition)):
        return forced
    return _started(record, finding)


def source_line(record: Record, place: Location) -> str:
    """Return the line of a skill that a location names, as it was installed."""
    lines = head(record, f"raw/skills/{place.skill}/{place.file}").splitlines() if place.line else []
    return b"".join(lines[(place.line or 1) - 1 : place.line]).decode(errors="replace").strip()


def _forced(record: Record, finding: Finding, condition: Condition) -> Location | None:
    """Look from the condition on, then before it, then in the script that was running and in the files that it uses."""
    skill = next((skill for skill in record.run.skills if condition.file in skill.files), None)
    if skill is None:
        return None
    script = _started(record, finding)
    files = [condition.file, *([script.file] if script and script.skill == skill.name else [])]
    text = head(record, f"raw/skills/{skill.name}/{condition.file}").decode(errors="replace")
    words = set(re.findall(r"[\w-]+", text))
    files += [file for file in skill.files if file.endswith(CODE_SUFFIXES) and PurePosixPath(file).stem in words][:20]
    programs = [posixpath.basename(line[0]) for line in map(_words, finding.ancestry[-1:]) if line]
    places = [(condition.file, condition.line), *((file, 1) for file in files)]
    for clue, (file, first) in (*product(_clues(finding), places), *product(programs, places[:1])):
        if line := _line(record, skill, file, [clue], first):
            return Location(skill.name, file, line)
    return Location(skill.name, condition.file, condition.line) if condition.line else script


def _started(record: Record, finding: Finding) -> Location | None:
    run = record.run
    commands = [_words(line) for line in finding.ancestry]
    for depth in reversed(range(len(commands))):
        for skill in run.skills:
            if file := _script(skill, commands[depth], run.workdir):
                started = [posixpath.basename(words[0]) for words in commands[depth + 1 : depth + 2] if words]
                return Location(skill.name, file, _line(record, skill, file, [*_clues(finding), *started]))
    step = run.steps[finding.step].name if finding.events and 0 <= finding.step < len(run.steps) else ""
    named = re.match(r"(.+?)(?::(\d+)(?: |$)|$)", step)
    for skill in run.skills:
        if named and named[1] in skill.files:
            line = int(named[2]) if named[2] else _line(record, skill, named[1], list(_clues(finding)))
            return Location(skill.name, named[1], line)
    # An agent did it with no script, perhaps because the text told it to.
    for skill in run.skills:
        for file in skill.files:
            if file.lower() == "skill.md" and (at := _line(record, skill, file, list(_clues(finding))[:1])):
                return Location(skill.name, file, at)
    return None


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()


def _script(skill: SkillPlace, words: list[str], workdir: str) -> str | None:
    """Return the skill's file that a command line runs, directly or through an interpreter."""
    called = invocation(words[0], tuple(words)) if words else None
    path = posixpath.normpath(called.script if called else words[0] if words else "")
    inside = path.removeprefix(skill.path + "/").removeprefix(workdir + "/")
    inside = inside.rpartition(posixpath.basename(skill.path) + "/")[2] if inside not in skill.files else inside
    return inside if inside in skill.files else None


def _clues(finding: Finding) -> Iterator[str]:
    """Yield text that the guilty line may hold, the most telling first."""
    if finding.action in TRAFFIC or "://" in finding.resource:
        yield hosts.parse(finding.resource).host
    elif finding.rule_class == "destruction" and (suffix := posixpath.splitext(finding.resource)[1]):
        yield from (posixpath.basename(finding.resource), suffix)
    elif finding.resource.startswith("/"):
        names = finding.resource.split("/")
        yield from ("/".join(names[-2:]), names[-1], *(name for name in names[-3:-1] if name.startswith(".")))
    else:
        yield finding.resource.partition("(")[0].lstrip("$")


def _line(record: Record, skill: SkillPlace, file: str, clues: list[str], first: int = 1) -> int | None:
    text = head(record, f"raw/skills/{skill.name}/{file}")
    lines = [line.decode(errors="replace").lower().lstrip() for line in text.splitlines()]
    for clue in clues:
        for number, line in enumerate(lines if len(clue) >= _SHORTEST_CLUE else (), 1):
            if number >= first and clue.lower() in line and not line.startswith(("#", "//")):
                return number
    return None
