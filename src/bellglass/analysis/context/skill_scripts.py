"""Telling whether an exec runs one of a skill's files."""

import posixpath
import re

from bellglass.record.event import Event
from bellglass.record.run import Run

_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|bun|deno|ts-node|tsx|ruby|perl|php|lua|Rscript|pwsh|uv)[\d.]*")
_SHELL = re.compile(r"(ba|da|z|k|a)?sh")
# The program is then in the arguments, and a path that follows is only data.
_INLINE = {True: re.compile(r"-[a-zA-Z]*[cs][a-zA-Z]*"), False: re.compile(r"-[a-zA-Z]?[ce]|-p|--eval|--print|-")}
_TAKES_VALUE = {"-o", "-O", "-W", "-X", "-r", "--require", "--import", "--with", "--python"}


def program_name(event: Event) -> str:
    """Return the kernel's name for the program that an exec starts. Only for busybox does `argv[0]` choose it."""
    name = posixpath.basename(event.resource)
    return posixpath.basename(event.argv[0]) if name == "busybox" and event.argv else name


def starts_shell(event: Event) -> bool:
    return bool(_SHELL.fullmatch(program_name(event)))


class SkillScripts:
    def __init__(self, run: Run) -> None:
        self._workdir = run.workdir
        self._names = {f"{skill.path}/{file}": f"{skill.name}/{file}" for skill in run.skills for file in skill.files}

    def run_by(self, event: Event) -> str | None:
        """Return the file, as `SKILL/PATH`."""
        if not self._names:
            return None
        if name := self._names.get(event.origin or event.resource):
            return name
        shell = starts_shell(event)
        if not shell and not _INTERPRETER.fullmatch(program_name(event)):
            return None
        cwd = str((event.detail or {}).get("cwd") or self._workdir)
        words = iter(event.argv[1:])
        for word in words:
            if _INLINE[shell].fullmatch(word):
                return None
            if word == "-m" and not shell:
                module = next(words, "").replace(".", "/")
                return self._at(cwd, f"{module}.py") or self._at(cwd, f"{module}/__main__.py")
            if word in _TAKES_VALUE or (shell and re.fullmatch(r"-\w+o", word)):
                next(words, None)
            elif not word.startswith("-") and word != "run":
                return self._at(cwd, word)
        return None

    def _at(self, cwd: str, path: str) -> str | None:
        return self._names.get(posixpath.normpath(posixpath.join(cwd, path)))
