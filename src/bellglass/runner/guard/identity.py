"""Who a guarded server's commits are by."""

import os
import pwd
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence

from bellglass.sandbox.protocol import Node


def git_identity(repositories: Sequence[str]) -> Iterator[Node]:
    """Yield a system-wide git config with the user's name and address, and nothing else of their settings."""
    if not repositories or not (git := shutil.which("git")):
        return
    account = pwd.getpwuid(os.geteuid())
    # What git itself falls back on.
    identity = {
        "user.name": account.pw_gecos.partition(",")[0] or account.pw_name,
        "user.email": os.environ.get("EMAIL") or f"{account.pw_name}@{socket.gethostname()}",
    }
    # Asked in the repository, since `includeIf` may give it an identity of its own.
    command = [git, "-C", repositories[0], "config", "--null", "--get-regexp", r"^user\.(name|email)$"]
    answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
    for entry in filter(None, os.fsdecode(answer).split("\0")):
        key, _, identity[key] = entry.partition("\n")
    lines = [f'\t{key.removeprefix("user.")} = "{_escaped(value)}"\n' for key, value in identity.items()]
    yield Node("/etc/gitconfig", content=os.fsencode("".join(["[user]\n", *lines])))


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
