"""What `npx` or `uvx` downloads for a guarded server: installed once for each version, and then kept."""

import fcntl
import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

from bellglass.errors import BellglassError
from bellglass.gateway.gateway import Gateway
from bellglass.guard.files.broker import brokering
from bellglass.guard.files.operations import Rights
from bellglass.guard.signals import Signals
from bellglass.guard.stored import INSTALLED, adopt_from_cache, carry_over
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
_NAME = re.compile(r"(@[\w.-]+/)?[\w.-]+(?=$|[@=<>~!\[ ])")


class Installation:
    """A server can write to its install, so nothing in a used one ever runs again with a registry in reach.

    Some servers keep their data beside their code. Each new version gets a new folder, and a copy of that data.
    """

    def __init__(self, install: Install, profile: Profile, state: Path, say: Callable[[str], None]) -> None:
        self._install, self._profile, self._say = install, profile, say
        self.name = name[0] if (name := _NAME.match(install.package)) else install.package
        self._versions = state / "packages" / re.sub(r"[^\w.@-]", "+", self.name)[-100:]
        self.env = {variable: f"{_PLACE}/{folder}" for variable, folder in _CACHES.items()}

    def __enter__(self) -> Self:
        self._versions.mkdir(parents=True, exist_ok=True)
        self._lock = (self._versions / "installing").open("w")
        self._in_use = (self._versions / "in-use").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        done = sorted(marker.parent for marker in self._versions.glob(f"*/{INSTALLED}"))
        self._previous = done[-1] if done else None
        wanted = digest(self._install.argv)[:16]
        if self._previous and self._previous.name.endswith(wanted):
            self.folder = self._previous
        else:
            self._refuse_if_in_use()
            self.folder = self._versions / f"{len(done) and int(done[-1].name[:4]) + 1:04}-{wanted}"
            shutil.rmtree(self.folder, ignore_errors=True)
            for folder in _CACHES.values():
                (self.folder / folder).mkdir(parents=True)
        fcntl.flock(self._in_use, fcntl.LOCK_SH)
        self.mounts = [Mount(self.folder / folder, f"{_PLACE}/{folder}", True) for folder in _CACHES.values()]
        return self

    def _refuse_if_in_use(self) -> None:
        try:
            fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.__exit__()
            raise BellglassError(
                f"Another version of {self.name} runs under this profile, and what it stores would be left behind",
                "Stop that one first, or give each version a profile of its own",
            ) from None

    def __exit__(self, *_: object) -> None:
        self._lock.close()
        self._in_use.close()

    @property
    def programs(self) -> list[str]:
        """Return what must be executed just to start the installed server."""
        # Both npx and the scripts that uv writes start the server through the shell.
        pythons = os.fsdecode((self.folder / INSTALLED).read_bytes()).splitlines()
        return ["/bin/sh", *(mount.path for mount in self.mounts), *pythons]

    def complete(self, sandbox: Sandbox, gateway: Gateway, code: Code, signals: Signals, rights: Rights) -> int | None:
        """Install unless that is done, and return the exit code. The granted folders and variables are out of reach."""
        settings, files = gateway.install_settings()
        sandbox.put(Node(path, content=content) for path, content in files.items())
        with self._lock:
            if self.folder == self._previous:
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
        pythons = {python.resolve() for python in self.folder.glob("*/archive-*/*/bin/python")}
        pending = self.folder / "pending"
        write_atomically(pending, b"\n".join(bytes(python) for python in pythons if python.is_file()))
        if self._previous:
            carry_over(self._previous, self.folder, self._say)
        else:
            adopt_from_cache([self._install.argv, dump_profile(self._profile)], self.folder, self._say)
        # Last, so that a start that is killed before this does it all again.
        pending.rename(self.folder / INSTALLED)
