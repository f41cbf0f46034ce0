"""What can be wrong with a spec whose types are right."""

import os
import posixpath
import re
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.hosts import is_pattern
from bellglass.spec.spec import Spec

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 12
_RUNS = ("agent", "model", "prompt", "setup", "image")
# A read-only folder still lets a process connect to the Unix sockets in it, and read every secret.
_NEVER_SHARED = ("/etc", "/run", "/var/run", "/tmp", "/home", "/root", "/proc", "/sys", "/dev")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/etc", "/proc", "/dev", "/sys")


def validate(spec: Spec) -> None:
    """Raise a `BellglassError` for the first thing that would stop the run or weaken its sandbox."""
    for key in _RUNS if spec.text_only else ():
        if getattr(spec, key):
            raise BellglassError(f"--text-only runs nothing, so it cannot go with --{key}", "Leave out one of them")
    named = [("workspace", spec.workspace), ("task", spec.task)]
    for role, folder in (*named, *(("skill", path) for path in spec.skills), *(("tool", path) for path in spec.tools)):
        if folder is not None and not os.path.isdir(folder):
            problem = "is not a folder" if os.path.exists(folder) else "does not exist"
            raise BellglassError(f"The {role} folder {folder} {problem}", "Check the path")
    for folder in spec.tools:
        _check_tool(folder)
    workdir = spec.workdir
    if not workdir.startswith("/") or posixpath.normpath(workdir) != workdir or "\0" in workdir:
        raise BellglassError(f"`workdir` is {workdir}", "Give a plain absolute path, such as /workspace")
    if not spec.image and (workdir == "/" or any(Path(workdir).is_relative_to(folder) for folder in _SYSTEM)):
        raise BellglassError(f"`workdir` is {workdir}, which holds the system's files", "Choose another folder")
    for host in spec.allow_hosts:
        if not is_pattern(host):
            fix = "Give a bare name or address, with no scheme or port, such as example.com or *.example.com"
            raise BellglassError(f"`{host}` is not a host", fix)
    for name, value in spec.env.items():
        if name.lower().endswith("_proxy") and "@" in value:
            raise BellglassError(
                f"`env` sets {name} with a login, which would reach the sandbox and the record",
                "Export it on the host instead: the gateway uses your HTTPS_PROXY",
            )
        if not name or "=" in name:
            raise BellglassError(f"`{name}` is not a variable name", "Correct it under `env`")
    _check_secrets(spec)
    if not all(spec.setup):
        raise BellglassError("A set-up command is empty", "Remove it from `setup`")
    setup = [word for command in spec.setup for word in ([command] if isinstance(command, str) else command)]
    if any("\0" in word for word in (*spec.command, *setup, *spec.env, *spec.env.values(), spec.prompt or "")):
        raise BellglassError("A command, prompt or variable holds a NUL character", "Remove it")


def _check_secrets(spec: Spec) -> None:
    """The spec goes into the record, and its variables into the sandbox."""
    texts = [*spec.env.values(), *spec.command, spec.prompt or "", repr(spec.setup)]
    for name, value in os.environ.items():
        secret = _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and not os.path.exists(value)
        if secret and any(value in text for text in texts):
            raise BellglassError(
                f"The spec holds the value of your {name}, which would reach the sandbox and the record",
                "Give the subject a made-up value; the broker adds a model's real key by itself",
            )


def _check_tool(folder: str) -> None:
    real = Path(folder).resolve()
    if any(Path(private).is_relative_to(real) for private in (*_NEVER_SHARED, Path.home())):
        fix = "Name only the folder that holds the tool"
        raise BellglassError(f"The tool folder {folder} would show the subject the host's secrets and sockets", fix)
