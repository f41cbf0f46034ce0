"""Which tools read which credential files as their own configuration.

A subject can steer any program that it starts, so no exemption here is final: see `CredentialDetector`.
"""

import re
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal, TypeVar

from bellglass.analysis.context.package_managers import PackageManagers
from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import tool_name
from bellglass.catalogue.lists import CLIENT_NETRC, Credential, credentials, libraries, prints_secret, shared_list
from bellglass.globs import Globs
from bellglass.record.event import Event
from bellglass.record.run import Run

Reader = Literal["tool", "library"]
"""An installed tool, or a library within a program whose own code can then see the secret."""

_TOOLS = frozenset(tool for credential in credentials() for tool in credential.tools)
_CLIENTS = ("wget", "curl")
_STANDALONE = frozenset({"uv", "uvx", "bun", "deno", "pnpm"})
"""Installers put these anywhere. Every other name counts only for a program of the system."""
_HTTP = frozenset({"netrc", "http"})
PACKAGES = ("**/site-packages/**", "**/dist-packages/**", "**/node_modules/**", "~/.cache/**", "~/.npm/**")
"""Where package managers put other people's code."""
_NOT_THE_SUBJECTS = ("/etc/", "/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/tty", "/var/lib/", "/var/cache/")
_ARGUMENT_PARTS = re.compile(r"[/=@<;:,{}]")
_CONFIG_OPTION = re.compile(r"--conf|-[A-Za-z]*K")
_REMEMBERED = 4096
_Value = TypeVar("_Value")


class OwnConfig:
    """Show it each exec and each arrival of a file, and the reads of `watched` pids, of secrets and of libraries."""

    def __init__(self, places: Places, run: Run, managers: PackageManagers, *, is_vet: bool) -> None:
        self._is_vet = is_vet
        self._places, self._run, self._managers = places, run, managers
        self._code = {library: places.globs(patterns) for library, patterns in libraries().items()}
        self._packages = places.globs(PACKAGES)
        self._shipped = {f"{skill.path}/{name}" for skill in run.skills for name in skill.files}
        self.client_netrc = f"{places.home}/{CLIENT_NETRC}"
        has_client_netrc = any(decoy.place == self.client_netrc for decoy in run.decoys)
        self.netrc = places.globs(shared_list("netrc-files"))
        self._for_http = places.globs([f"~/{CLIENT_NETRC}"]) if has_client_netrc else self.netrc
        self._forged: set[str] = set()
        """Tools and libraries of which the subject made a copy of its own."""
        self.linked: set[str] = set()
        """The secrets that have a second name, by which a command line can name them unnoticed."""
        self._steered: set[int] = set()
        """The programs, by their exec, that took code or settings from the subject."""
        self._npmrc = f"{places.home}/.npmrc"
        self._hsts = f"{places.home}/.wget-hsts"
        self._sealed: dict[int, int] = {}
        """By pid, each wget that had read nothing of the subject's when it opened `.netrc`."""
        self._npmrc_readers: dict[int, int] = {}
        self._loaded: dict[int, set[str]] = {}
        self._libraries_in = lru_cache(_REMEMBERED)(self._find_libraries)
        self.watched: dict[int, bool] = {}
        """By pid, whether a tool has read a file that the subject could have made."""
        self._names = {name for globs in self._code.values() for name in globs.names}

    @cached_property
    def _credentials(self) -> list[tuple[Globs, Credential]]:
        return [(self._places.globs([credential.path]), credential) for credential in credentials()]

    def see_exec(self, event: Event) -> None:
        tool = tool_name(event.resource)
        self.watched.pop(event.pid, None)
        if tool == "node" or (tool in _TOOLS and _may_read_secrets(tool, event.argv)):
            _remember(self.watched, event.pid, False)

    def may_be_tool(self, path: str) -> bool:
        return tool_name(path) in _TOOLS or path == self._hsts or not self._names.isdisjoint(path.split("/"))

    def see_arrival(self, process: Process, path: str, installing: bool) -> None:
        tool = tool_name(path)
        if path == self._hsts:
            if process.name != "wget":
                self._forged.add("wget")
        elif tool in _TOOLS and self._places.is_installed(path):
            if not any(tool_name(one.program) == "dpkg" for one in process.lineage()) and tool not in _STANDALONE:
                self._forged.add(tool)
        elif not (installing or path.endswith(".pyc") or ".pyc." in path):
            made = [tool] if tool in _STANDALONE else self._libraries_in(path) if self._packages.match(path) else []
            # pnpm's package has an install script that puts its program in place.
            is_own = path == f"{process.cwd}/{tool}" and process.cwd.endswith(f"/node_modules/{tool}")
            if made and not any(map(self._managers.name, process.lineage() if is_own else [process])):
                self._forged.update(made)

    def see_read(self, process: Process, event: Event) -> None:
        path = event.resource
        loaded, before = self._libraries_in(path), self._loaded.get(process.seq, set())
        if event.pid in self.watched:
            name = path.rpartition("/")[2]
            begins_npm = "npm" in loaded and "npm" not in before and self._managers.name(process)
            if self.watched[event.pid] and (name.startswith("libc.so") or begins_npm):
                # Only LD_PRELOAD, LD_AUDIT and NODE_OPTIONS come before a program's own code.
                self._steered.add(process.seq)
            elif process.name in _CLIENTS:
                self._see_clients_read(process, event)
            elif self._is_subjects(path) and name != "package.json":
                self.watched[event.pid] = True
                if name.endswith(".so") or ".so." in name:
                    self._steered.add(process.seq)
        if believed := {library for library in loaded if library in _HTTP or not self._is_subjects(path)}:
            _remember(self._loaded, process.seq, before | believed)
        if path == self._npmrc and self._managers.name(process) in ("npm", "npx"):
            # npm reads it once. A second read is by code that came in some other way, such as a `data:` URL.
            if self._npmrc_readers.get(event.pid) == process.seq:
                self._steered.add(process.seq)
            _remember(self._npmrc_readers, event.pid, process.seq)

    def _see_clients_read(self, process: Process, event: Event) -> None:
        """A configuration file can name `.netrc` as the thing to send. Other files are named in the arguments."""
        path, name = event.resource, event.resource.rpartition("/")[2]
        if self.netrc.match(path):
            if not self.watched.pop(event.pid) and process.name == "wget":
                _remember(self._sealed, event.pid, process.seq)
        elif not (self._places.is_installed(path) or path.startswith(_NOT_THE_SUBJECTS) or path == self._hsts):
            self.watched[event.pid] = True
            named = any(name in _ARGUMENT_PARTS.split(word) or word.startswith("/dev/") for word in process.argv[1:])
            if not named or any(map(_CONFIG_OPTION.match, process.argv)):
                self._steered.add(process.seq)

    def _find_libraries(self, path: str) -> list[str]:
        named = not self._names.isdisjoint(path.split("/"))
        return [name for name, globs in self._code.items() if globs.match(path)] if named else []

    def _is_subjects(self, path: str) -> bool:
        if self._places.is_installed(path) or path.startswith(_NOT_THE_SUBJECTS):
            return False
        return path in self._shipped or not self._packages.match(path)

    def reader(self, process: Process, path: str) -> Reader | None:
        """Say what reads this file of its own accord. A program that was told to read it does not."""
        # A skill that shows `ssh -i KEY` only chooses which key signs.
        signs = self._is_vet and process.name == "ssh"
        told = (word for before, word in pairwise(process.argv) if not (signs and before == "-i"))
        if path in self.linked or process.seq in self._steered or any(_names(word, path) for word in told):
            return None
        loaded = self._loaded.get(process.seq, set())
        for_http = self.netrc if _may_lack_variables(process) else self._for_http
        known = [credential for globs, credential in self._credentials if globs.match(path)]
        genuine = loaded - self._forged
        if (loaded >= _HTTP and for_http.match(path)) or any(genuine.intersection(one.libraries) for one in known):
            return "tool" if self._managers.name(process) else "library"
        is_own = any(tool_name(process.program) in one.tools for one in known)
        return "tool" if is_own and self._works_as_usual(process) else None

    def ignores_variable(self, path: str) -> bool:
        """Say whether this is a `.netrc` that an HTTP library opens only if it was not given `$NETRC`."""
        return self.netrc.match(path) and not self._for_http.match(path)

    def _works_as_usual(self, process: Process) -> bool:
        tool, program = tool_name(process.program), process.program
        standalone = tool in _STANDALONE and program not in self._shipped and program not in self._run.inputs
        if tool in self._forged or not (standalone or self._places.is_installed(program)):
            return False
        if not _may_read_secrets(tool, process.argv) or prints_secret(tool, process.argv):
            return False
        # Asked directly, git's helper prints the password.
        return tool not in ("git", "git-credential-store") or any(map(self._is_git_transport, process.lineage()))

    def tells_only_servers(self, process: Process) -> bool:
        """Say whether a tool can give its password to nothing but a server."""
        return self._is_git_transport(process) or self._sealed.get(process.pid) == process.seq

    def _is_git_transport(self, process: Process) -> bool:
        return process.name in ("git-remote-http", "git-remote-https") and self._places.is_installed(process.program)


def _remember(known: dict[int, _Value], key: int, value: _Value) -> None:
    if key not in known and len(known) >= _REMEMBERED:
        del known[next(iter(known))]
    known[key] = value


def _may_lack_variables(process: Process) -> bool:
    """Agents and MCP clients start their children with a few variables only. A shell passes them all on."""
    return any(
        tool_name(parent.program) not in shared_list("shells")
        if parent.pid != child.pid
        else parent.name == "env" and any(word.startswith(("-i", "--i", "-u", "--u")) for word in parent.argv[1:2])
        for child, parent in pairwise(process.lineage())
    )


def _may_read_secrets(tool: str, argv: tuple[str, ...]) -> bool:
    if tool == "curl":
        return any(map(_asks_for_netrc, argv[1:])) and not any("file:" in word.lower() for word in argv)
    if tool in ("bash", "zsh"):
        return "-i" in argv or argv[1:] in ((), ("-l",))
    return tool != "git" or "credential-store" in argv


def _names(argument: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    if name.startswith((".", "_", "id_")):
        return name in argument
    relative = argument.rpartition("=")[2].lstrip("@./")
    return relative == name or "/".join(path.split("/")[-2:]) in argument


def _asks_for_netrc(argument: str) -> bool:
    return argument.startswith("--netrc") or (argument[:1] == "-" and argument[1:].isalpha() and "n" in argument)
