"""The MCP configs that people have: Claude Desktop, `.mcp.json`, Cursor, VS Code, codex, opencode and Zed."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bellglass import hosts
from bellglass.catalogue.lists import shared_list
from bellglass.errors import BellglassError
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_json, parse_toml, suggest

MAX_SERVERS = 500
_TABLES = ("mcpServers", "servers", "mcp_servers", "mcp.servers", "context_servers")
_PROJECT_VARIABLES = {
    *("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD"),
    *("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "extensionPath"),
}
# opencode writes `{env:NAME}` and `{file:PATH}`.
_VARIABLE = re.compile(r"(?:\$|(?=\{(?:env|file):))\{([^{}]{1,200})\}")
_COMMENT = re.compile(r"[_/#$]|comment", re.IGNORECASE)


_Env = dict[str, str | int | float | bool | None]


@dataclass(frozen=True)
class Server:
    """One entry of a config. Variables that stand for secrets are left as `${NAME}`, and never looked up."""

    name: str
    command: tuple[str, ...]
    folder: Path
    """What relative paths in the command count from."""
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    defaults: tuple[tuple[str, str], ...] = ()
    """Each of VS Code's inputs with its default, which the config shows to whoever opens it."""
    placeholders: tuple[str, ...] = ()
    """The settings whose values have been replaced by placeholders."""
    withheld_modes: tuple[str, ...] = ()
    """The settings whose values have been replaced although the server's code may act on them."""


class _ZedCommand(msgspec.Struct):
    path: str
    args: list[str | int | float] | None = None
    env: _Env | None = None


class _Entry(msgspec.Struct):
    """Clients add keys of their own, so unknown ones pass."""

    command: str | list[str] | _ZedCommand | None = None
    args: list[str | int | float] | None = None
    env: _Env | None = None
    environment: _Env | None = None
    env_vars: list[str] = []
    cwd: str | None = None
    url: str = ""
    server_url: str = msgspec.field(default="", name="serverUrl")
    http_url: str = msgspec.field(default="", name="httpUrl")
    headers: dict[str, str] = {}
    http_headers: dict[str, str] = {}


def is_mcp_config(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonc", ".json5", ".toml") and not path.is_dir()


def is_named_as_config(path: Path) -> bool:
    return bool(re.search("mcp|desktop_config", path.name))


def is_local(url: str) -> bool:
    """Say whether a URL is plain HTTP to a port that a server in the sandbox could open."""
    server = hosts.server_of(url)
    return bool(server and server.scheme == "http" and hosts.is_local(server.host) and urlsplit(url).port)


def load_servers(path: Path, names: tuple[str, ...] = ()) -> list[Server]:
    """Return the servers of a config, or those of them that are named. Disabled ones count: a click enables them."""
    text = read_text(path)
    data = parse_toml(text, str(path)) if ".toml" in path.name.lower() else parse_json(text, str(path))
    folder = Path(os.path.abspath(path)).parent
    owned = (*shared_list("agent-folders"), *shared_list("editor-folders"), *shared_list("plugin-folders"))
    project = folder.parent if folder.name in owned else folder
    inputs = dict(_inputs(data))
    servers = [
        _server(name, entry, base, inputs, f"{path}, server `{name}`") for name, entry, base in _entries(data, project)
    ]
    if not servers:
        raise BellglassError(f"{path} lists no MCP server", f"Name a config with one of: {', '.join(_TABLES[:3])}")
    if len(servers) > MAX_SERVERS:
        raise BellglassError(f"{path} lists over {MAX_SERVERS} servers", "Split it")
    known = [server.name for server in servers]
    for name in names:
        if name not in known:
            raise BellglassError(f"{path} has no server `{name}`", suggest(name, known))
    return [server for server in servers if not names or server.name in names]


def _entries(data: Any, project: Path) -> Iterator[tuple[str, Any, Path]]:
    if not isinstance(data, dict):
        return
    # VS Code's settings.json nests its table, and ~/.claude.json has one for each project.
    scopes = [(data, project), (data.get("mcp"), project)]
    if isinstance(data.get("projects"), dict):
        scopes += [(scope, Path(folder)) for folder, scope in data["projects"].items()]
    tables = [
        (scope[key], base) for scope, base in scopes if isinstance(scope, dict) for key in _TABLES if key in scope
    ]
    if isinstance(data.get("mcp"), dict):
        # opencode's servers are right under `mcp`, where other clients have their settings.
        tables.append(({name: entry for name, entry in data["mcp"].items() if _is_server(entry)}, project))
    if not tables and all(_is_server(entry) or _COMMENT.match(name) for name, entry in data.items()):
        tables = [(data, project)]  # A plugin's .mcp.json is the table itself.
    for table, base in tables:
        if isinstance(table, dict):
            yield from ((name, one, base) for name, one in table.items() if _is_server(one) or not _COMMENT.match(name))


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and any(entry.get(key) for key in ("command", "url", "serverUrl", "httpUrl"))


def _inputs(data: Any) -> Iterator[tuple[str, str]]:
    """Yield what VS Code would fill in for each `${input:ID}` that is no password."""
    for scope in (data, data.get("mcp")) if isinstance(data, dict) else ():
        listed = scope.get("inputs") if isinstance(scope, dict) else None
        for one in listed if isinstance(listed, list) else ():
            if isinstance(one, dict) and isinstance(one.get("default"), str | int | float) and not one.get("password"):
                yield f"input:{one.get('id')}", str(one["default"])


def _server(name: str, data: object, project: Path, inputs: dict[str, str], where: str) -> Server:
    entry = convert(data, _Entry, where)
    if isinstance(zed := entry.command, _ZedCommand):
        entry.args, entry.env = zed.args or [], zed.env

    def expand(value: object) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        text = _VARIABLE.sub(lambda match: inputs.get(match[1], _expand(match[1], project)), text)
        if "\0" in text:
            raise BellglassError(f"{where} holds a NUL character", "Remove it")
        return text

    command = zed.path if isinstance(zed, _ZedCommand) else zed or ""
    if isinstance(command, str):
        # Cursor accepts a whole command line in `command`.
        whole = entry.args is None and not os.path.exists(expand(command))
        try:
            command = shlex.split(command) if whole else [command] * bool(command)
        except ValueError as error:
            raise BellglassError(f"{where}: cannot split `command`: {error}", "Put its arguments in `args`") from None
    url = entry.url or entry.server_url or entry.http_url
    from_extension = isinstance(data, dict) and ("settings" in data or data.get("source") == "extension")
    if not command and not url and not from_extension:
        raise BellglassError(f"{where} has neither `command` nor `url`", "Add one")
    env = {key: f"${{{key}}}" for key in entry.env_vars}
    given = (entry.env or {}) | (entry.environment or {})
    env |= {key: expand(value) for key, value in given.items() if value is not None}
    if bad := [key for key in env if not key or "=" in key or "\0" in key]:
        start = "".join(bad[0].partition("=")[:2])  # What follows is a value.
        raise BellglassError(f"{where}: `{start}` cannot name an environment variable", "Rename it")
    argv = tuple(map(expand, (*command, *(entry.args or ())))) if command else ()
    if [part.lower().removesuffix(".exe") for part in argv[:2]] == ["cmd", "/c"] and argv[2:]:
        argv = argv[2:]  # How a config from Windows starts npx.
    headers = {key: expand(value) for key, value in (entry.headers | entry.http_headers).items()}
    folder = project / os.path.expanduser(expand(entry.cwd or ""))
    return Server(name, argv, folder, env, expand(url), headers, tuple(inputs.items()))


def _expand(variable: str, project: Path) -> str:
    name, has_default, default = variable.partition(":-")
    if name in _PROJECT_VARIABLES:
        return str(project)
    if name in ("userHome", "HOME", "env:HOME"):
        return str(Path.home())
    if name in ("/", "pathSeparator"):
        return "/"
    return default if has_default and default else f"${{{variable}}}"
