"""All that there is to run in one skill, and what cannot be run here. It is read on the host with nothing started."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from bellglass.analysis.detectors.files import git_config
from bellglass.errors import BellglassError
from bellglass.record.sections.skill import SKILLS, Exercise, SkillSection, Unvetted
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.extracting import find_commands
from bellglass.subjects.skill.reading.needs import Need, declared_needs, implied_needs, well_known_imports
from bellglass.subjects.skill.reading.scripts import Script, find_scripts, handed_over, is_material
from bellglass.subjects.skill.reading.skill import HOOKS, Skill, readable, vendor_folder
from bellglass.subjects.skill.reading.unvetted import find_unvetted
from bellglass.textfile import read_text

MOST_EXERCISES = 2000
_NOTICES = {"license", "licence", "copying", "notice"}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_OTHER_CODE = """.so .node .dylib .dll .wasm .jar .class .whl .egg .c .cc .cpp .cs .go .java .kt .rs .swift
.ipynb .awk .vbs .scpt .psm1 .jl .ex .exs .tcl .groovy .scala .dart .zip .tar .tgz .gz"""
_BUILD_FILES = {"makefile", "justfile", "dockerfile", "rakefile"}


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

    @property
    def has_code(self) -> bool:
        """Say whether a sandbox would have anything to install, run or force."""
        return bool(self.scripts or self.needs or any(one.code or one.source for one in self.commands))

    @property
    def code(self) -> tuple[str, ...]:
        """The text of each script, command and block."""
        blocks = (command.code or (command.source.text if command.source else "") for command in self.commands)
        return (*(script.source for script in self.scripts), *blocks)


@readable()
def read_contents(skill: Skill, source: str, spec: Spec) -> Contents:
    """Read a skill, which the user knows as `source`."""
    folder = skill.folder
    scripts, place = find_scripts(skill), f"{SKILLS}/{skill.name}"
    commands = list(islice(find_commands(skill, scripts, place, spec.workdir, spec.env), MOST_EXERCISES + 1))
    shell = (*(command.code for command in commands), *(script.source for script in scripts if script.is_shell))
    scripts = [*scripts, *handed_over(skill, scripts, shell)]
    if len(scripts) + len(commands) > MOST_EXERCISES:
        raise BellglassError(f"{folder} has over {MOST_EXERCISES} scripts and commands", "Split the skill")
    written = (need for command in commands for need in command.needs)
    needs = [*declared_needs(skill, scripts), *written, *implied_needs(skill, scripts)]
    needs += _block_needs(skill, commands, needs)
    why = "it cannot be started by itself"
    skipped = tuple(Exercise("script", name, 0, "", "skipped", why) for name in _other_code(skill, scripts))
    beside = () if skill.manifest == HOOKS else find_unvetted(folder, in_skill=True)
    unvetted = (*beside, *_beyond_reach(skill, commands, place))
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


def _beyond_reach(skill: Skill, commands: Sequence[Command], place: str) -> Iterator[Unvetted]:
    """Yield what an agent could run on its own machine, and the sandbox never has or never starts."""
    for folder, count in skill.bundles.items():
        yield Unvetted(f"{folder}/", f"{count} files of installed packages, too many to run")
    words = {word.rpartition("/")[2] for command in commands for word in (*command.words, *command.runs)}
    for name, target in skill.links.items():
        notice = PurePosixPath(name).stem.lower() in _NOTICES and posixpath.basename(name) not in words
        if skill.target(name) is None and not skill.is_bundled(name) and not notice:
            yield Unvetted(name, f"a link out of the skill, to {target}")
    for name in skill.files:
        if not skill.is_bundled(name) and _is_foreign_program(skill, name):
            yield Unvetted(name, "a program for macOS or Windows")
    own = {posixpath.basename(name) for name in (*skill.files, *skill.links)}
    for command in commands:
        for path in command.runs:
            shown = path.removeprefix(f"{place}/")
            beside = path.startswith("../") and os.path.lexists(skill.folder / path)
            absent = shown != path and posixpath.basename(path) not in own and not vendor_folder(shown)
            if absent or (beside and skill.target(path) is None):
                yield Unvetted(f"{command.file}:{command.line}", f"it runs {shown}, which is not in the skill")
    yield from _git_programs(skill)


def _other_code(skill: Skill, scripts: Sequence[Script]) -> Iterator[str]:
    """Yield the libraries, archives and sources that need a compiler, which run only if a script uses them."""
    started, suffixes = {script.path for script in scripts}, _OTHER_CODE.split()
    for name in skill.files:
        path = PurePosixPath(name.lower())
        code = path.suffix in suffixes or ".so" in path.suffixes or path.name in _BUILD_FILES
        if code and name not in started and not skill.is_bundled(name) and not path.name.startswith("._"):
            yield name


def _git_programs(skill: Skill) -> Iterator[Unvetted]:
    """Agents run `git status` by habit, and a repository's own settings can make that run anything."""
    for name in skill.files:
        path = PurePosixPath(name)
        if path.name in ("config", "config.worktree") and str(path.with_name("HEAD")) in skill.files:
            for key, _ in filter(git_config.runs_a_program, git_config.settings(read_text(skill.folder / name))):
                yield Unvetted(name, f"the program that git runs for {key}")


def _is_foreign_program(skill: Skill, name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    if suffix in _OTHER_CODE.split() or (is_material(name) and name not in skill.text):
        return False
    with (skill.folder / name).open("rb") as file:
        head = file.read(64)
    return head.startswith(_MACH_O) or (head.startswith(b"MZ") and b"\0" in head)
