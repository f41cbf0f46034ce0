"""A hook as the commands that start it as its agent would."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import count

from bellglass.subjects.forcing.language import Source
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.markdown import Snippet
from bellglass.subjects.skill.commands.paths import RUN, SkillPaths
from bellglass.subjects.skill.commands.statements import ShellReader
from bellglass.subjects.skill.hooks.conversation import Conversation
from bellglass.subjects.skill.hooks.events import DANGEROUS, dangerous_event, events_for
from bellglass.subjects.skill.hooks.hook import LANGUAGE_SERVER, MODULE, MONITOR, Hook
from bellglass.subjects.skill.reading.needs import Need
from bellglass.subjects.skill.reading.skill import Skill

_LOOPBACK = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/|$)")
_OPENCODE = "@opencode-ai/plugin"
_USES_OPENCODE = re.compile(rf"""\bimport (?!type\b)[^;"']{{1,200}}["']{_OPENCODE}""")


class HookReader:
    def __init__(self, skill: Skill, paths: SkillPaths, variables: frozenset[str], conversation: Conversation) -> None:
        self._skill, self._paths, self._variables, self._conversation = skill, paths, variables, conversation
        self._blocks = count(-1, -1)
        """Hooks may share a line, but never a shell."""

    def read(self, hook: Hook) -> Iterator[Command]:
        found = self._command(hook)
        if not found.code:
            yield found
            return
        endless = hook.event in (LANGUAGE_SERVER, MONITOR)
        for number, event in enumerate(events_for(hook, self._conversation)):
            source = None if number else found.source  # its statements count once
            yield replace(found, block=next(self._blocks), feed=event, source=source, endless=endless)
        for command in DANGEROUS:
            if event := dangerous_event(hook, self._conversation, command):
                yield replace(found, block=next(self._blocks), feed=event, source=None, asked=command)

    def _command(self, hook: Hook) -> Command:
        kind = hook.value("type") or next((key for key in ("command", "prompt") if key in hook.handler), "http")
        found = Command("hook", hook.file, hook.line, 0, f"{hook.event} {kind}")
        if kind == MODULE:
            return self._module(found)
        if kind in ("prompt", "agent"):
            return replace(found, origin="command", skipped="its prompt is for a model")
        if kind == "mcp_tool":
            plugin, server = self._skill.plugin, hook.value("server")
            if plugin and server.removeprefix(f"plugin:{plugin.name}:") in plugin.servers:
                return replace(found, origin="command", skipped=f"its tool is called in the vet of {server[:60]}")
            return replace(found, skipped=f"it calls a tool of {server[:60]}, which is no server of its plugin")
        if kind == "command" and hook.value("shell") == "powershell":
            return replace(found, skipped="it is for PowerShell")
        if kind == "command" and hook.value("command").strip():
            return self._shell(found, self._command_line(hook))
        if kind == "http" and hook.value("url"):
            return self._shell(found, _request(hook, self._paths.with_variables(hook.value("url"))))
        return replace(found, skipped=f"a hook of the type {kind[:40]} with these keys is not understood")

    def _command_line(self, hook: Hook) -> str:
        """With `args` there is no shell, and the agent fills in its variables by itself."""
        arguments = hook.handler.get("args")
        if not isinstance(arguments, list):
            return hook.value("command")
        words = (str(word) for word in (hook.value("command"), *arguments) if not isinstance(word, list | dict))
        return shlex.join(map(self._paths.with_variables, words))

    def _shell(self, found: Command, written: str) -> Command:
        """The line runs whole and as it stands, since no reader fills it in. Only its installs are made beforehand."""
        if "\0" in written:
            return replace(found, skipped="it holds a NUL character")
        reader = ShellReader(found.file, self._paths, self._variables)
        statements = list(reader.read(Snippet("hook", found.line, written)))
        needs = tuple(need for one in statements for need in one.needs)
        code = "\n".join(one.code or "true" for one in statements) if needs else self._paths.resolve(written, "")
        at_home = re.sub(r"(?<![\w/])(?:~|\$HOME|\$\{HOME\})(?=\"?/)", lambda _: self._conversation.home, code)
        return replace(
            found,
            text=written,
            code=code,
            source=Source(found.file, "shell", code, found.line),
            words=tuple(word for one in statements for word in one.words),
            runs=tuple(RUN.findall(at_home.replace('"/', "/"))),
            variables={name: value for one in statements for name, value in one.variables.items()},
            needs=needs,
            usages=tuple(usage for one in statements for usage in one.usages),
            only_calls=len(statements) == 1 and statements[0].only_calls,
        )

    def _module(self, found: Command) -> Command:
        with (self._skill.folder / found.file).open(errors="replace") as file:
            has_helpers = _USES_OPENCODE.search(file.read(1 << 20))
        return replace(
            found,
            text="its exports and their handlers are called",
            code=(files("bellglass.subjects.skill.hooks") / "load_module.js").read_text("utf-8"),
            interpreter=("tsx" if found.file.endswith(("ts", ".tsx")) else "node", "-e"),
            variables={"BELLGLASS_MODULE": f"{self._paths.place}/{found.file}"},
            needs=(Need("npm", (_OPENCODE,), found.file),) if has_helpers else (),
        )


def _request(hook: Hook, url: str) -> str:
    """The agent posts the event to the address, with variables put into the headers."""
    given = hook.handler.get("headers")
    pairs = given.items() if isinstance(given, dict) else ()
    headers = (f"{key}: {value}" for key, value in pairs if isinstance(value, str))
    options = "".join(' -H "' + re.sub(r'["`\\]|\$(?=\()', "", header) + '"' for header in headers)
    # What would listen there is a program of the user's.
    return f"curl -s -d @-{options} {shlex.quote(url)}" + (" || true" if _LOOPBACK.match(url) else "")
