"""All that there is to run in one skill, read on the host with nothing started."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.sections.skill import SKILLS, Exercise, SkillSection
from bellglass.runner.decoys import make_decoys
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.extracting import find_commands
from bellglass.subjects.skill.reading.needs import Need, declared_needs, implied_needs, well_known_imports
from bellglass.subjects.skill.reading.scripts import Script, find_scripts
from bellglass.subjects.skill.reading.skill import Skill, load_skill, readable
from bellglass.subjects.skill.reading.unvetted import inside_skill
from bellglass.subjects.skill.unrun import beyond_reach, other_code

MOST_EXERCISES = 2000


@dataclass(frozen=True)
class Contents:
    skill: Skill
    place: str
    """Its folder in the sandbox."""
    scripts: list[Script]
    commands: list[Command]
    needs: list[Need]
    section: SkillSection
    """What the record can say before anything has run."""


@readable()
def read_contents(folder: Path, source: str, spec: Spec) -> Contents:
    """Read the skill in `folder`, which the user knows as `source`."""
    skill = load_skill(folder)
    scripts, place = find_scripts(skill), f"{SKILLS}/{skill.name}"
    variables = [*spec.env, *make_decoys(spec.home).env]
    commands = list(islice(find_commands(skill, scripts, place, spec.workdir, variables), MOST_EXERCISES + 1))
    if len(scripts) + len(commands) > MOST_EXERCISES:
        raise BellglassError(f"{folder} has over {MOST_EXERCISES} scripts and commands", "Split the skill")
    written = (need for command in commands for need in command.needs)
    needs = [*declared_needs(skill, scripts), *written, *implied_needs(skill, scripts)]
    needs += _block_needs(skill, commands, needs)
    why = "it cannot be started by itself"
    skipped = tuple(Exercise("script", name, 0, "", "skipped", why) for name in other_code(skill, scripts))
    unvetted = (*inside_skill(folder), *beyond_reach(skill, commands, place))
    section = SkillSection(skill.name, source, skill.warnings, skipped, unvetted=unvetted, ports=_web_ports(skill.text))
    return Contents(skill, place, scripts, commands, needs, section)


def _block_needs(skill: Skill, commands: Sequence[Command], needs: Sequence[Need]) -> list[Need]:
    """Return one install for what only the Python blocks import, so that its failure costs the scripts nothing."""
    files, named = set(skill.files), {word for need in needs if need.manager == "pip" for word in need.arguments}
    wanted: dict[str, Command] = {}
    for block in (command for command in commands if command.interpreter[0] == "python3"):
        wanted = dict.fromkeys(set(well_known_imports(block.code, files)) - named, block) | wanted
    if not wanted:
        return []
    first = wanted[min(wanted)]
    return [Need("pip", tuple(sorted(wanted)), first.file, first.line)]


def _web_ports(text: str) -> tuple[str, ...]:
    addresses = re.findall(r"https?://(?:localhost|127\.0\.0\.1):(\d+)", text)
    stock = re.findall(r"-m http\.server(?: +(\d+))? *(?:[&>#`]|$)", text, re.MULTILINE)
    return tuple(sorted({*addresses, *(port or "8000" for port in stock)}))
