"""Commands that download a server and then run it, split in two: only the first half may reach a registry."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

QUIET = {"npm_config_yes": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
"""Keeps npm from asking questions, and from sending what the package proxy would refuse."""
OFFLINE = QUIET | {"npm_config_offline": "true", "UV_OFFLINE": "1"}
"""Makes the command use what its install step left in the cache."""

CACHES = (".npm", ".cache/uv", ".local/share/uv", ".bun/install")
"""Where they install, within the home folder."""
UV_TOOLS = ".cache/uv/tools"
"""uvx locks this folder at each start, which is no write of the server's."""

NPX_VALUES = {"-p", "--package", "--registry", "--cache", "--loglevel", "--node-options", "--userconfig"}
UVX_VALUES = {
    *("--from", "--with", "-w", "--with-requirements", "--with-editable", "--python", "-p", "--index", "--index-url"),
    *("-i", "--default-index", "--extra-index-url", "--find-links", "-f", "--constraints", "-c", "--overrides"),
    *("--prerelease", "--resolution", "--exclude-newer", "--index-strategy", "--env-file", "--refresh-package"),
}
_LAUNCHERS = (("npx",), ("npm", "exec"), ("uvx",), ("uv", "tool", "run"))


@dataclass(frozen=True)
class Install:
    package: str
    program: str
    """The word that says what to run: the package itself, unless an option names that."""
    program_at: int
    argv: tuple[str, ...]
    """Fills the cache, runs the package's install scripts, and does not start the server."""
    options: tuple[str, ...]
    """The launcher's in `argv`, each apart from its value."""


def find_install(command: Sequence[str]) -> Install | None:
    """Return the install that `npx` or `uvx` would do for a command, if it is one of theirs."""
    words = (os.path.basename(command[0]), *command[1:])
    length = next((len(launcher) for launcher in _LAUNCHERS if words[: len(launcher)] == launcher), 0)
    if not length:
        return None
    launcher, rest, npm = command[:length], list(command[length:]), words[0] in ("npx", "npm")
    options: list[str] = []
    while rest and rest[0].startswith("-"):
        options += [rest.pop(0) for _ in rest[: 1 + (rest[0] in (NPX_VALUES if npm else UVX_VALUES))]]
    if not rest:
        return None
    options = [option for option in options if option != "--"]
    parts = [part for option in options for part in (option.split("=", 1) if option[:1] == "-" else [option])]
    named = [value for option, value in pairwise(parts) if option in (("-p", "--package") if npm else ("--from",))]
    source = () if named else ("--package" if npm else "--from", rest[0])
    nothing = ("--", "true") if npm else ("python", "-c", "")
    argv = (*launcher, *options, *source, *nothing)
    return Install((named or rest)[0], rest[0], len(command) - len(rest), argv, (*parts, *source))
