"""What `npx` or `uvx` downloads for a guarded server: installed once for each version, and then kept."""

import fcntl
import math
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bellglass.cache import cache_folder
from bellglass.errors import BellglassError
from bellglass.gateway.gateway import Gateway
from bellglass.guard.files.broker import brokering
from bellglass.guard.files.operations import Rights
from bellglass.guard.signals import Signals
from bellglass.record.sections.mcp import digest
from bellglass.record.store import write_atomically
from bellglass.runner import environment
from bellglass.sandbox.protocol import Launch, Mount, Node, Sandbox
from bellglass.spec.policy import Policy
from bellglass.spec.profile import SYSTEM, Profile, dump_profile
from bellglass.spec.spec import Spec
from bellglass.subjects.mcp.code import Code
from bellglass.subjects.mcp.install import QUIET, Install

_STDERR = 2
# Not in the home folder, which may be the user's real one.
_PLACE = "/opt/bellglass/install"
_CACHES = {
    "npm_config_cache": ".npm",
    "UV_CACHE_DIR": ".cache-uv",
    "UV_PYTHON_INSTALL_DIR": "python",
    "UV_TOOL_DIR": "tools",
}
# The folders above these have names that change with each version.
_PACKAGE_FOLDERS = (".npm/_npx/*", ".cache-uv/archive-*/*/lib/python*/site-packages")
_INSTALLED = "installed"
"""The file that marks a finished install. All that is newer was written by the server."""
_ADOPTED = "adopted"
_NAME = re.compile(r"(@[\w.-]+/)?[\w.-]+(?=$|[@=<>~!\[ ])")


class Installation:
    """A server can write to its install, so nothing in a used one ever runs again with a registry in reach.

    Some servers keep their data beside their code. Each new version gets a new folder, and a copy of that data.
    """

    def __init__(
        self, stack: ExitStack, install: Install, profile: Profile, state: Path, say: Callable[[str], None]
    ) -> None:
        self._install, self._profile, self._say = install, profile, say
        self._name = name[0] if (name := _NAME.match(install.program)) else install.program
        versions = state / "packages" / re.sub(r"[^\w.@-]", "+", self._name)[-100:]
        versions.mkdir(parents=True, exist_ok=True)
        self._lock, in_use = (stack.enter_context((versions / lock).open("w")) for lock in ("installing", "in-use"))
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        done = sorted(marker.parent for marker in versions.glob(f"*/{_INSTALLED}"))
        self._previous = done[-1] if done else None
        wanted = digest(install.argv)[:16]
        if self._previous and self._previous.name.endswith(wanted):
            self._folder = self._previous
        else:
            try:
                fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BellglassError(
                    f"Another version of {self._name} runs under this profile, and what it stores would be left behind",
                    "Stop that one first, or give each version a profile of its own",
                ) from None
            self._folder = versions / f"{len(done) and int(done[-1].name[:4]) + 1:04}-{wanted}"
            shutil.rmtree(self._folder, ignore_errors=True)
            for folder in _CACHES.values():
                (self._folder / folder).mkdir(parents=True)
        fcntl.flock(in_use, fcntl.LOCK_SH)
        self.env = {variable: f"{_PLACE}/{folder}" for variable, folder in _CACHES.items()}
        self.mounts = [Mount(self._folder / folder, f"{_PLACE}/{folder}", True) for folder in _CACHES.values()]

    @property
    def programs(self) -> list[str]:
        """Return what must be executed just to start the installed server."""
        # Both npx and the scripts that uv writes start the server through the shell.
        pythons = os.fsdecode((self._folder / _INSTALLED).read_bytes()).splitlines()
        return ["/bin/sh", *(mount.path for mount in self.mounts), *pythons]

    def complete(self, sandbox: Sandbox, gateway: Gateway, code: Code, signals: Signals, rights: Rights) -> int | None:
        """Install unless that is done, and return the exit code. The granted folders and variables are out of reach."""
        settings, files = gateway.install_settings()
        sandbox.put(Node(path, content=content) for path, content in files.items())
        with self._lock:
            if self._folder == self._previous:
                return 0
            writable = ("/dev/shm/install/", *(mount.path for mount in self.mounts))
            env = environment.subject_env(Spec(), {}, {}) | settings | QUIET | self.env | {"TMPDIR": writable[0]}
            env["PATH"] = code.search_path(env["PATH"])
            policy = Policy(readable=(*SYSTEM, *code.paths, *files, *writable), writable=writable)
            gateway.enter(0, "install")
            # Landlock does not keep an install script from the sockets in granted folders.
            with brokering(rights) as notify:
                launch = Launch(self._install.argv, env, "/", math.inf, _STDERR, _STDERR, policy=policy, notify=notify)
                result = sandbox.run(replace(launch, started=signals.attach))
            gateway.leave()
            if result.code == 0:
                self._finish()
            return result.code

    def _finish(self) -> None:
        # The Python that uv chose is noted now, before the server can link to another program.
        pythons = {python.resolve() for python in self._folder.glob("*/archive-*/*/bin/python")}
        pending = self._folder / "pending"
        write_atomically(pending, b"\n".join(bytes(python) for python in pythons if python.is_file()))
        # The cache may hold this server's data, in an install that was kept for each command and profile's text.
        cached = cache_folder("guard") / digest([self._install.argv, dump_profile(self._profile)])[:24]
        if self._previous:
            _carry_over(self._previous, self._folder, self._say)
        elif (cached / _INSTALLED).exists():
            _carry_over(cached, self._folder, self._say)
            (cached / _ADOPTED).touch()
        # Last, so that a start that is killed before this does it all again.
        pending.rename(self._folder / _INSTALLED)

    def name_other_data(self) -> None:
        """What else the cache holds of this package may be another profile's, which this server must not see."""
        name, new = self._name, self._folder
        for other in sorted(marker.parent for marker in cache_folder("guard").glob(f"*/{_INSTALLED}")):
            if not (other / _ADOPTED).exists() and any(_holds(folder, name) for folder in _package_folders(other)):
                for folder, file in islice(_written(other), 1):
                    to = next(_package_folders(new), new) / file.relative_to(folder)
                    self._say(f"{name} stored {file} under another profile or version. To use it here, move it to {to}")


def _carry_over(old: Path, new: Path, say: Callable[[str], None]) -> None:
    """Copy what the server wrote in the install `old` to the same place in `new`. The old one is left as it is."""
    targets = list(_package_folders(new))
    copied, left = 0, []
    for folder, file in _written(old):
        target = targets[0] / file.relative_to(folder) if len(targets) == 1 else None
        # Both trees are the subject's, so no link in either is followed.
        if target and not file.is_symlink() and target.resolve() == target and _is_free(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
            copied += 1
        else:
            left.append(file)
    if copied:
        say(f"copied {copied} file{'s' * (copied > 1)} that the server had stored from {old} to its new install")
    if left:
        more = f" and {len(left) - 1} more" if left[1:] else ""
        say(f"the server wrote {left[0]}{more}, which has no free place in its new install. Copy it to {new}")


def _holds(folder: Path, name: str) -> bool:
    return (folder / "node_modules" / name).is_dir() or any(folder.glob(f"{name.lower().replace('-', '_')}-*-info"))


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and next(filter(Path.exists, path.parents)).is_dir()


def _package_folders(install: Path) -> Iterator[Path]:
    real = install.resolve()
    found = (folder for pattern in _PACKAGE_FOLDERS for folder in sorted(real.glob(pattern)))
    return (folder for folder in found if folder.resolve() == folder)


def _written(install: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each file that the server wrote among its packages, after the folder that holds those."""
    since = (install / _INSTALLED).stat().st_mtime_ns
    for folder in _package_folders(install):
        for parent, _, names in os.walk(folder):
            for file in (Path(parent, name) for name in sorted(names) if not name.endswith(".pyc")):
                status = file.lstat()
                if status.st_mtime_ns >= since and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                    yield folder, file
