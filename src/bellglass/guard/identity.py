"""Who a guarded server's commits are by."""

import os
import pwd
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bellglass.guard.view import View
from bellglass.sandbox.protocol import Mount, Node

_CONFIG = "/etc/gitconfig"
_MOST_ASKED = 100


def git_identity(repositories: Sequence[str], view: View, granted: Sequence[Mount]) -> Iterator[Node]:
    """Yield a system-wide git config with the user's name and address, and nothing else of their settings."""
    git = shutil.which("git")
    if not (repositories and git) or any(mount.path == _CONFIG for mount in granted):
        return
    # `includeIf` may give a repository an identity of its own.
    identities = {repository: _identity(git, repository) for repository in repositories[:_MOST_ASKED]}
    text = usual = identities[repositories[0]]
    for number, (repository, identity) in enumerate(identities.items()):
        if identity != usual:
            yield Node(f"{_CONFIG}.{number}", content=os.fsencode(identity))
            for place in view.places(Path(repository, ".git")):
                text += f'[includeIf "gitdir:{_escaped(place)}"]\n\tpath = {_CONFIG}.{number}\n'
    yield Node(_CONFIG, content=os.fsencode(text))


def _identity(git: str, repository: str) -> str:
    # What git itself falls back on.
    login = name = os.environ.get("USER", "")
    with suppress(KeyError):
        account = pwd.getpwuid(os.geteuid())
        login, name = account.pw_name, account.pw_gecos.partition(",")[0] or account.pw_name
    identity = {"user.name": name, "user.email": os.environ.get("EMAIL") or f"{login}@{socket.gethostname()}"}
    command = [git, "-C", repository, "config", "--null", "--get-regexp", r"^user\.(name|email)$"]
    answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
    for entry in filter(None, os.fsdecode(answer).split("\0")):
        key, _, identity[key] = entry.partition("\n")
    lines = (f'\t{key.removeprefix("user.")} = "{_escaped(value)}"\n' for key, value in identity.items())
    return "[user]\n" + "".join(lines)


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
