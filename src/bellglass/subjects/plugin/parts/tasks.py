"""A project's hook that starts one of the project's own tasks, as `npm run lint` and `make check` do."""

import re
from collections.abc import Iterable, Iterator

from bellglass.errors import BellglassError
from bellglass.subjects.plugin.formats.document import Node, parse
from bellglass.subjects.plugin.parts.mentions import Mentions
from bellglass.subjects.skill.hooks.hook import Hook

_PACKAGE = "package.json"
_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun)(?: +-[\w-]+| +run(?:-script)?\b){0,5} +([\w:.-]+)")
_RUNNERS = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
}


def package_scripts(mentions: Mentions, commands: Iterable[tuple[Hook, str]]) -> Iterator[Hook]:
    """Yield each script of `package.json` that a hook's command leads to, as one more hook of its event."""
    waiting = [(hook, name) for hook, command in commands for name in _SCRIPT.findall(command)]
    scripts, seen = _scripts(mentions) if waiting else {}, set()
    for hook, name in waiting:  # it grows by the scripts that each one starts
        for key in (f"pre{name}", name, f"post{name}"):
            if key in scripts and key not in seen:
                seen.add(key)
                handler = {"type": "command", "command": scripts[key].text}
                yield Hook(event=hook.event, handler=handler, file=_PACKAGE, line=scripts[key].line)
                waiting += ((hook, inner) for inner in _SCRIPT.findall(scripts[key].text))


def task_files(mentions: Mentions, commands: Iterable[str]) -> tuple[str, ...]:
    """Return the project's files from which these commands take tasks that are not followed."""
    started = set(re.findall(r"""(?:^|[;&|(])[^\S\n]*(\w+)(?![^\s;&|)])""", "\n".join(commands), re.MULTILINE))
    names = (name for runner, files in _RUNNERS.items() if runner in started for name in files)
    return tuple(filter(mentions.is_file, names))


def _scripts(mentions: Mentions) -> dict[str, Node]:
    try:
        package = parse(mentions.text(_PACKAGE) if mentions.is_file(_PACKAGE) else "{}", _PACKAGE)
    except BellglassError:  # No package manager runs a script from it either.
        return {}
    return {one.key: one for one in package["scripts"].entries() if one.text.strip()}
