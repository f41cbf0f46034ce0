"""The code in a skill's own files that cannot be run here."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from bellglass.analysis.detectors.files import git_config
from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.reading.scripts import Script, is_material
from bellglass.subjects.skill.reading.skill import Skill, vendor_folder
from bellglass.textfile import read_text

_NOTICES = {"license", "licence", "copying", "notice"}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_OTHER_CODE = """.so .node .dylib .dll .wasm .jar .class .whl .egg .c .cc .cpp .cs .go .java .kt .rs .swift .jsx
.tsx .ipynb .awk .vbs .scpt .psm1 .jl .ex .exs .tcl .groovy .scala .dart .zip .tar .tgz .gz"""
_BUILD_FILES = {"makefile", "justfile", "dockerfile", "rakefile"}


def beyond_reach(skill: Skill, commands: Sequence[Command], place: str) -> Iterator[Unvetted]:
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


def other_code(skill: Skill, scripts: Sequence[Script]) -> Iterator[str]:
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
