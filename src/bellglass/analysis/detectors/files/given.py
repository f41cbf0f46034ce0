"""Which of the user's files a subject was asked to work on."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.intent import Intent
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import absolute, invocation
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.files import git_config
from bellglass.record.sections.mcp import tool_span

_WORDS = re.compile(r"[\w./~+@-]+")


class Given:
    def __init__(self, context: Context) -> None:
        self._context, self._run, self._places = context, context.record.run, context.places
        self._arguments: dict[tuple[Process, str, int], set[str]] = {}

    def is_vetted(self, witness: Witness) -> bool:
        """Say whether a skill's or a server's own code acted, and not a job or an agent of the user's."""
        skill, server = self._context.sections.skill, self._context.sections.mcp
        by_script = witness.actor.startswith("script ")
        return bool(server or (skill and (witness.event.step != skill.agent_step or by_script)))

    def explains(self, path: str, witness: Witness) -> bool:
        """Say whether a file was given or named, or is one that git can bring back."""
        process = witness.process
        if self._places.known_as(process) == "git" and git_config.subcommand(process.argv)[:1] != ["clean"]:
            return True
        key = process, witness.actor, witness.event.step
        if key not in self._arguments:
            self._arguments[key] = set(self._given(witness))
        above = [path[: at.start()] for at in re.finditer("/", path)]
        if not self._arguments[key].isdisjoint((path, *above)):
            return True
        if not self.is_vetted(witness):
            return self._intent.mentioned(posixpath.basename(path))
        # An unset variable that asks for a file gets this name.
        return posixpath.basename(path) in self._named or path == f"{self._places.workdir}/input.txt"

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
            own = [call for call in server.calls if witness.actor == f"mcp {tool_span(call.tool)}"]
            words = [word for call in own or server.calls for word in _strings(call.arguments)]
            yield from (absolute(word.removeprefix("file://"), workdir) for word in words if word)
        elif not self.is_vetted(witness):
            # In a shell line, `.` is more often where to search than what to remove.
            text = " ".join((*(result.command if result else ()), self._run.spec.get("prompt") or ""))
            whole = [] if result is None or _has_code(result.command) else result.command[1:]
            words = [word for word in _WORDS.findall(text) if absolute(word, workdir) != workdir]
            yield from (absolute(word, result.cwd or workdir if result else workdir) for word in (*words, *whole))
        elif script := next((one for one in [*witness.process.lineage()][::-1] if self._runs_script(one)), None):
            yield from _paths(script.argv[1:], script.cwd or workdir)
        elif result:
            yield from _paths(result.name.split()[1:] if step in self._context.forcing.steps else (), workdir)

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
