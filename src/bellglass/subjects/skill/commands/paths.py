"""The ways in which a skill's text names the skill's own files."""

import os
import posixpath
import re
from collections.abc import Container, Sequence

from bellglass.catalogue.lists import interpreters
from bellglass.subjects.skill.commands.command import Usage
from bellglass.subjects.skill.commands.placeholders import assigned_variables, fill_arguments
from bellglass.subjects.skill.reading.plugin import ENVIRONMENT, agent_variables
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.skill.reading.shell import Call
from bellglass.subjects.skill.reading.skill import Skill

LAUNCHERS = {*interpreters(), "python3", "source", ".", "uv", "npx", "pipx", "env", "nohup", "sudo", "timeout"}
RUN = re.compile(
    r"""(?:(?:(?<!\\\n)^|[;&|(])[ \t]*(?:\. +|(?=["']?[./]))"""
    r"""|(?<![\w.-])(?:python[\d.]*|(?:ba|z|da)?sh|node|ruby|perl|php|tsx|source) +(?:-\w+ +)*(?:< *)?)"""
    r"""["']?([\w./-]+)""",
    re.MULTILINE,
)
"""Finds a file that is started, or handed to an interpreter."""
_SKILL_FOLDER = re.compile(
    r"\$\{?\w*(?:SKILL_?(?:DIR|ROOT|PATH|HOME)|PLUGIN_ROOT)\}?|\{\{?(?:baseDir|skill[_-]?(?:dir|root|path))\}\}?"
    r"|<[\w -]{0,40}skill[\w -]{0,40}>(?=/)|/path/to/(?:this-)?skill(?=/)",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\$\{([\w./]+)\}|\$(\w+)")


class SkillPaths:
    def __init__(self, skill: Skill, scripts: Sequence[Script], place: str, workdir: str) -> None:
        self.place, self.workdir = place, workdir
        self._variables = agent_variables(skill.plugin, workdir)
        roots = skill.plugin.root_variables if skill.plugin else ()
        self._spelt_out = {name for name in self._variables if name in roots or not ENVIRONMENT.fullmatch(name)}
        """In shell code. The rest are left to the environment."""
        self._by_path = {script.path: script for script in scripts}
        self._by_name = {script.path.rpartition("/")[2]: script for script in scripts}
        self._files = frozenset(skill.files)
        self._nested = [posixpath.dirname(name) for name in skill.files if name.lower().endswith("/skill.md")]
        names = "|".join(map(re.escape, sorted({skill.name, skill.folder.resolve().name})))
        self._installed = re.compile(rf"(?<![^\s\"'=])[\w~$/.{{}}-]{{0,200}}skills/(?:[\w-]+/)?(?:{names})(?=/|\s|$)")
        if skill.part:
            # Settings name their scripts by the whole path on the user's machine.
            own = "|".join(re.escape(script.path) for script in scripts if "/" in script.path) or "(?!)"
            root = rf"""~|\$HOME|\$\{{HOME\}}|{re.escape(os.path.abspath(skill.folder))}"""
            named = re.escape(skill.folder.resolve().name)
            self._installed = re.compile(rf"(?:{root})(?:/(?:[\w.-]+/){{0,8}}{named})?(?=/(?:{own})(?![\w.-]))")

    def with_variables(self, text: str, only: Container[str] | None = None) -> str:
        """Fill in what the agent does, before any shell sees the text."""
        values = {name: value for name, value in self._variables.items() if only is None or name in only}
        return _VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), text)

    def nested_folder(self, file: str) -> str:
        """Return the folder of the nested skill that a file belongs to, with a slash at its end, or nothing."""
        return max((f"{one}/" for one in self._nested if file.startswith(f"{one}/")), key=len, default="")

    def resolve(self, code: str, folder: str) -> str:
        """Point shell code of the nested skill in `folder` at the files as they are installed."""

        def anchor(run: re.Match[str]) -> str:
            """Give the whole path of a file that is run, unless it is a script, which the workspace has a link to."""
            name = folder + run[1].removeprefix("./")
            linked = name in self._by_path and not folder and not name.startswith((".", "node_modules/"))
            return run[0] if linked or name not in self._files else f"{run[0].removesuffix(run[1])}{self.place}/{name}"

        def own_folder(found: re.Match[str]) -> str:
            return found[0] if found[0].strip("${}") in self._variables else f"{self.place}/{folder}".rstrip("/")

        code = _SKILL_FOLDER.sub(own_folder, self._installed.sub(lambda _: self.place, code))
        return RUN.sub(anchor, self.with_variables(code, self._spelt_out - assigned_variables(code)))

    def usage(self, call: Call) -> Usage | None:
        for index, word in enumerate(call.words[:6]):
            path = word.replace(".", "/") + ".py" if call.words[index - 1 : index] == ["-m"] else word
            path = path.removeprefix(self.place + "/").removeprefix("./")
            if script := self._by_path.get(path) or self._by_name.get(path.rpartition("/")[2]):
                return Usage(script.path, fill_arguments(call.words[index + 1 :], self.workdir))
            launcher = re.sub(r"(?<=python)[\d.]+$", "", word.rpartition("/")[2]) in LAUNCHERS
            if not launcher and not re.fullmatch(r"-[muexS]+|--script|run|\d+", word):
                break
        return None

    def starts_plainly(self, code: str, usage: Usage) -> bool:
        """A wrapper, a variable or another interpreter in front could make the script behave."""
        interpreter = " ".join(self._by_path[usage.script].interpreter)
        launcher = "python3?" if interpreter == "python3" else re.escape(interpreter)
        folder = rf"(?:\./|{re.escape(self.place)}/)?"
        return bool(re.match(rf"\s*(?:{launcher} +)?\"?{folder}{re.escape(usage.script)}\"?(?:\s|$)", code))
