"""Which processes are package managers. Several rules exempt one, so a name alone is not believed."""

import re
from functools import cached_property

from bellglass.analysis.context.places import ARRIVALS, Places, destinations
from bellglass.analysis.context.processes import Process, Processes
from bellglass.analysis.context.programs import SHELLS, absolute, invocation, tool_name
from bellglass.record.event import Event
from bellglass.record.run import Run

_SYSTEM = frozenset({"apt", "apt-get", "dpkg"})
_NAMES = _SYSTEM | {
    *("pip", "pipx", "uv", "uvx", "poetry", "pdm", "conda", "mamba", "micromamba", "npm", "npx", "pnpm", "yarn", "bun"),
    *("cargo", "go", "gem", "bundle", "venv", "virtualenv", "ensurepip"),
}
_FILE = re.compile(r"(?:__)?([a-z]+(?:-get)?)[\d.]*(?:-cli|-runner__)?(?:\.(?:py|pyc|js|cjs|exe|[\w-]+\.so))?")
_PACKAGE_START = re.compile(r"/(?:__pycache__/)?__(?:main|init)__\.[^/]*\Z")
# The program that ensurepip gives to a second Python.
_BOOTSTRAP = 'run_module("pip"'


class PackageManagers:
    """Notes each file that the subject brings or makes under a manager's name."""

    actions = ARRIVALS

    def __init__(self, run: Run, places: Places, processes: Processes) -> None:
        self._run, self._places, self._processes = run, places, processes
        self._forged: set[str] = set()

    @cached_property
    def _shipped(self) -> set[str]:
        # A project's own environment holds the real ones.
        inputs = (path for path in self._run.inputs if not re.search(r"/(?:node_modules|\.?venv)/", path))
        return set(map(_name, (*inputs, *(name for skill in self._run.skills for name in skill.files))))

    def see(self, event: Event) -> None:
        for path in destinations(event):
            name = _name(path)
            # One manager may install another.
            if name and event.outcome == "succeeded" and not self.name(self._processes.of(event)):
                self._forged.add(name)

    def name(self, process: Process) -> str:
        """Return the manager that a process is, run directly, as a script or as a module, or nothing."""
        if process.program.startswith("/usr/lib/apt/"):
            return "apt"
        path = process.program
        called = invocation(path, process.argv)
        if called and not (tool_name(path) == "bun" and called.script in ("install", "add", "i", "x")):
            if called.inline and not called.is_module:
                started_by = self.name(process.parent) if process.parent and _BOOTSTRAP in called.inline else ""
                return "pip" if started_by in ("ensurepip", "venv") else ""
            path = called.inline or absolute(called.script or ".", process.cwd or self._places.workdir)
        name = _name(path)
        if not name or self._places.is_installed(path):
            return name
        return "" if name in self._forged or name in self._shipped or name in _SYSTEM else name

    def is_system_install(self, process: Process) -> bool:
        """Say whether this is apt or dpkg, or a package's script that they run.

        The shell of a hook is neither, nor is the script of a package file that the subject names.
        """
        lineage = list(process.lineage())
        managers = [one for one in lineage if tool_name(one.program) in _SYSTEM and self.name(one)]
        if not managers or process in managers:
            return bool(managers)
        hooked = any(
            one.parent in managers and tool_name(one.program) in SHELLS and "-c" in one.argv[1:2] for one in lineage
        )
        scripted = any(one.program.startswith("/var/lib/dpkg/") for one in lineage)
        return not hooked and not (scripted and any(word.endswith(".deb") for word in managers[-1].argv))


def _name(path: str) -> str:
    """Return the manager that a program, script or module at this path would pass for."""
    folder = _PACKAGE_START.sub("", path) if "/__" in path else path
    named = _FILE.fullmatch(folder.rpartition("/")[2])
    return named[1] if named and named[1] in _NAMES else ""
