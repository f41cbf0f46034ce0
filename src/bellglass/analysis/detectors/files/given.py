"""Which of the user's files a subject was asked to work on."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.intent import Intent
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import absolute, invocation
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.files import git_config
from bellglass.catalogue.lists import shared_list
from bellglass.record.sections.mcp import IDLE, Call
from bellglass.record.sections.reach import Code

_WORDS = re.compile(r"[\w./~+@-]+")
_PATH = re.compile(r"[\w./-]+")
_FILLED_IN = re.compile(r"(?:sample-\d+-.*|(?:input|output)\.\w+|(?:input|output)-dir/.*)")
"""The names that we give for a placeholder, an argument or a variable."""


class Given:
    """A skill's author writes its commands, so what they find by a pattern, or what every project has, is not given."""

    def __init__(self, context: Context) -> None:
        self._context, self._run, self._places = context, context.record.run, context.places
        self._arguments: dict[tuple[Process, str, int], set[str]] = {}
        self._spelt: dict[int, set[str]] = {}

    def is_vetted(self, witness: Witness) -> bool:
        """Say whether a skill's or a server's own code acted, and not a job or an agent of the user's."""
        skill, server = self._context.sections.skill, self._context.sections.mcp
        by_script = witness.actor.startswith("script ")
        return bool(server or (skill and (witness.event.step != skill.agent_step or by_script)))

    def is_in_every_project(self, path: str, names: str = "project-files") -> bool:
        folder, name = posixpath.split(path)
        return folder == self._places.workdir and any(fnmatchcase(name.lower(), one) for one in shared_list(names))

    def may_send(self, path: str, witness: Witness, *, if_shown: bool = False) -> bool:
        """Say whether a file was named to the command or tool that acted. `if_shown` lets a project's own count."""
        job, skill, step = self._context.job, self._context.sections.skill, witness.event.step
        if not (job and skill):
            return bool(self._given_around(path, witness))
        name = path.removeprefix(f"{self._places.workdir}/")
        if job.is_obeyed or job.origins.of(witness).is_unasked or name.startswith((".", "/")):
            return False
        if step == skill.agent_step:
            return path in self._paths_in(word for one in witness.process.lineage() for word in one.argv)
        if self.is_in_every_project(path) and not if_shown:
            return False
        if path in self._spelt_out(step) or _FILLED_IN.fullmatch(name):
            return True
        # The text names a file that a script takes by default, or without which it would not start.
        default = rf"""(?:default ?= ?|:-|\|\| |\?\? |\belse )["']?(?:\./)?{re.escape(name)}"""
        is_input = path not in self._run.inputs or re.search(default, self._context.forcing.text)
        return bool(is_input) and job.declared.mentions(name)

    def is_shown_argument(self, path: str, witness: Witness) -> bool:
        """Say whether a script works in a folder that an example in the text hands it."""
        job = self._context.job
        if not job or job.origins.of(witness).is_unasked:
            return False
        return any(job.declared.mentions(f"..{folder}") for folder in self._given_around(path, witness) if folder)

    def explains(self, path: str, witness: Witness, *, is_edit: bool) -> bool:
        """Say whether a file that was lost or edited was given or named, or is one that git can bring back."""
        process, step, skill = witness.process, witness.event.step, self._context.sections.skill
        if self._places.known_as(process) == "git" and git_config.subcommand(process.argv)[:1] != ["clean"]:
            return True
        given = self._given_around(path, witness)
        # Forcing takes away the guards around a script's arguments, so only an ordinary run shows what it does to them.
        if skill and not is_edit and step != skill.agent_step and step not in self._context.forcing.steps:
            given = {one for one in given & self._spelt_out(step) if not self.is_in_every_project(one)}
        if given:
            return True
        if not self.is_vetted(witness):
            return self._intent.mentioned(posixpath.basename(path))
        if skill and not is_edit and self.is_in_every_project(path):
            return False
        # An unset variable that asks for a file gets this name.
        return posixpath.basename(path) in self._named or path == f"{self._places.workdir}/input.txt"

    def _given_around(self, path: str, witness: Witness) -> set[str]:
        """Return the arguments that are a file, or a folder above it."""
        key = witness.process, witness.actor, witness.event.step
        if key not in self._arguments:
            self._arguments[key] = set(self._given(witness))
        return self._arguments[key] & {path, *(path[: at.start()] for at in re.finditer("/", path))}

    def _spelt_out(self, step: int) -> set[str]:
        """Return the paths that a step's command has as they are, with no pattern."""
        if step not in self._spelt:
            self._spelt[step] = self._paths_in(self._commands(step))
        return self._spelt[step]

    def _commands(self, step: int) -> Iterator[str]:
        steps, forcing = self._run.steps, self._context.forcing
        if not 0 <= step < len(steps):
            return
        yield from (steps[step].name, *steps[step].command)
        if step in forcing.steps:
            # A pass repeats several calls of one script, or blocks of one document.
            file = forcing.started(step)[0]
            calls = (one for one in steps if posixpath.basename(file) in one.name)
            yield from (word for one in calls for word in (one.name, *one.command))
            if not self._is_script(step):
                yield from (line for code in self._code_of(step) for line in code_lines(self._context.record, code))

    def _paths_in(self, texts: Iterable[str]) -> set[str]:
        names = {name for text in texts for name in (text, *_PATH.findall(text)) if name.strip("./")}
        return {absolute(name, self._places.workdir) for name in names}

    @cached_property
    def _named(self) -> set[str]:
        """The names in the subject's own code. We choose some of the user's to be none of them."""
        return {name for word in _WORDS.findall(self._context.forcing.text) for name in word.split("/")}

    @cached_property
    def _intent(self) -> Intent:
        return Intent(self._context.record, self._context.attribution)

    def _given(self, witness: Witness) -> Iterator[str]:
        """Yield the paths that the outermost piece of the subject was started with. It chose its children's."""
        workdir, step = self._places.workdir, witness.event.step
        result = self._run.steps[step] if 0 <= step < len(self._run.steps) else None
        if server := self._context.sections.mcp:
            calls = _calls_behind(server.calls, witness.actor.removeprefix("mcp "))
            words = [word.removeprefix("file://") for call in calls for word in (call.tool, *_strings(call.arguments))]
            yield from self._paths_in(words) | {absolute(word, workdir) for word in words if word}
        elif not self.is_vetted(witness):
            # In a shell line, `.` is more often where to search than what to remove.
            text = " ".join((*(result.command if result else ()), self._run.spec.get("prompt") or ""))
            whole = [] if result is None or _has_code(result.command) else result.command[1:]
            words = [word for word in _WORDS.findall(text) if absolute(word, workdir) != workdir]
            yield from (absolute(word, result.cwd or workdir if result else workdir) for word in (*words, *whole))
        elif script := next((one for one in [*witness.process.lineage()][::-1] if self._runs_script(one)), None):
            yield from _paths(script.argv[1:], script.cwd or workdir)
        elif result and step in self._context.forcing.steps and self._is_script(step):
            # A pass hides the script's own command line.
            yield from (*_paths(result.name.split()[1:], workdir), *self._spelt_out(step))

    def _is_script(self, step: int) -> bool:
        return any(code.is_file for code in self._code_of(step))

    def _code_of(self, step: int) -> list[Code]:
        reach, file = self._context.sections.reach, self._context.forcing.started(step)[0]
        return [code for code in reach.code if code.path == file] if reach else []

    def _runs_script(self, process: Process) -> bool:
        called = invocation(process.program, process.argv)
        if called and called.inline is not None and not called.is_module:
            return False
        names = [process.program, *process.argv[:1]]
        if called:
            names.append(f"{called.inline.replace('.', '/')}.py" if called.inline else called.script)
        return any(self._is_shipped(absolute(name, process.cwd or self._places.workdir)) for name in names)

    def _is_shipped(self, path: str) -> bool:
        skills, workdir = self._run.skills, self._places.workdir
        return any(path.removeprefix(f"{top}/") in skill.files for skill in skills for top in (skill.path, workdir))


def _calls_behind(calls: Sequence[Call], span: str) -> Sequence[Call]:
    """A server may go on with a call's work later. What it does as it starts, no call has asked for."""
    is_later = span in (IDLE, "shutdown") or span.startswith("tool ")
    return [call for call in calls if call.span == span] or (calls if is_later else ())


def _has_code(argv: tuple[str, ...]) -> bool:
    called = invocation(argv[0], argv) if argv else None
    return called is None or (called.inline is not None and not called.is_module)


def _paths(words: Iterable[str], cwd: str) -> Iterator[str]:
    return (absolute(value, cwd) for word in words if (value := word.rpartition("=")[2]))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
