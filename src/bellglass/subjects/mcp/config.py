"""The MCP configs that people have: those of Claude, Codex, Gemini, opencode, Cursor, VS Code, Windsurf and Zed."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from bellglass import hosts
from bellglass.catalogue.lists import shared_list
from bellglass.errors import BellglassError
from bellglass.subjects.mcp import tables
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_json, parse_toml, suggest

MAX_SERVERS = 500
ROOT_VARIABLES = ("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "extensionPath", "__dirname")
"""What the agents call a plugin's folder."""
PROJECT_VARIABLES = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR", "PWD")
# opencode writes `{env:NAME}` and `{file:PATH}`.
_VARIABLE = re.compile(r"(?:\$|(?=\{(?:env|file):))\{([^{}]{1,200})\}")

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
    headers_helper: str = ""
    """A shell line that the client runs, and that prints more headers."""
    root: str = ""
    """The folder of the plugin that ships it."""
    project: str = ""
    """The repository in which it was found, if the user did not name its config."""
    line: int = field(default=0, compare=False)
    fault: tuple[str, str] | None = None
    """What is wrong with its entry, and the fix. It then has no command or URL."""

    @property
    def is_started_here(self) -> bool:
        return bool(self.command) and (not self.url or is_local(self.url))


class _ZedCommand(msgspec.Struct):
    path: str
    args: list[str | int | float] | None = None
    env: _Env | None = None


class _Variable(msgspec.Struct):
    name: str


class _Entry(msgspec.Struct):
    """Clients add keys of their own, so unknown ones pass."""

    command: str | list[str] | _ZedCommand | None = None
    args: list[str | int | float] | None = None
    env: _Env | None = None
    environment: _Env | None = None
    env_vars: list[str | _Variable] = []
    cwd: str | None = None
    url: str | None = None
    server_url: str = msgspec.field(default="", name="serverUrl")
    http_url: str = msgspec.field(default="", name="httpUrl")
    headers: _Env | None = None
    http_headers: _Env | None = None
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    headers_helper: str = msgspec.field(default="", name="headersHelper")
    http_headers_helper: str = ""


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
    servers = parse_servers(data, folder.parent if folder.name in owned else folder, str(path), text=text)
    if not servers:
        fix = f"Name a config with one of: {', '.join(tables.TABLES[:3])}"
        raise BellglassError(f"{path} lists no MCP server", fix)
    known = [server.name for server in servers]
    for name in names:
        if name not in known:
            raise BellglassError(f"{path} has no server `{name}`", suggest(name, known))
    return [server for server in servers if not names or server.name in names]


def parse_servers(
    data: object, folder: Path, where: str, *, text: str = "", variables: Mapping[str, str] | None = None
) -> list[Server]:
    """Return the servers in a parsed config of any client, if it has any. A broken entry gives one with a `fault`.

    `folder` is the project or plugin, `where` names the file in messages, and `text` is its source, for line numbers.
    `variables` come first. Without them, the variables for a project's or a plugin's folder are `folder`.
    """
    entries = list(tables.entries(data))
    if len(entries) > MAX_SERVERS:
        raise BellglassError(f"{where} lists over {MAX_SERVERS} servers", "Split it")
    defaults, servers = tuple(tables.inputs(data)), []
    for keys, entry in entries:
        name, line = keys[-1], tables.line_of(text, keys)
        base = Path(keys[1]) if keys[0] == "projects" and keys[2:] else folder
        known = dict.fromkeys((*ROOT_VARIABLES, *PROJECT_VARIABLES), str(base)) | dict(defaults) | dict(variables or {})
        try:
            server = _server(name, entry, base, known, f"{where}{f', line {line}' * bool(line)}, server `{name}`")
        except BellglassError as error:
            server = Server(name, (), base, fault=(error.cause, error.fix))
        servers.append(replace(server, defaults=defaults, line=line))
    return servers


def _server(name: str, data: object, project: Path, variables: dict[str, str], where: str) -> Server:
    entry = convert(data, _Entry, where)
    if isinstance(zed := entry.command, _ZedCommand):
        entry.command, entry.args, entry.env = zed.path, zed.args or [], zed.env

    def expand(value: object) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        text = _VARIABLE.sub(lambda match: _expand(match[1], variables), text)
        if "\0" in text:
            raise BellglassError(f"{where} holds a NUL character", "Remove it")
        return text

    def expanded(*given: _Env | None) -> dict[str, str]:
        return {key: expand(value) for table in given for key, value in (table or {}).items() if value is not None}

    argv, url = _command(entry, expand, where), entry.url or entry.server_url or entry.http_url
    from_extension = isinstance(data, dict) and ("settings" in data or data.get("source") == "extension")
    if not argv and not url and not from_extension:
        raise BellglassError(f"{where} has neither `command` nor `url`", "Add one")
    passed_on = (one if isinstance(one, str) else one.name for one in entry.env_vars)
    env = {key: f"${{{key}}}" for key in passed_on} | expanded(entry.env, entry.environment)
    if bad := [key for key in env if not key or "=" in key or "\0" in key]:
        start = "".join(bad[0].partition("=")[:2])  # What follows is a value.
        raise BellglassError(f"{where}: `{start}` cannot name an environment variable", "Rename it")
    headers = expanded(entry.headers, entry.http_headers)
    headers |= {key: f"${{{variable}}}" for key, variable in entry.env_http_headers.items()}
    if entry.bearer_token_env_var:
        headers["Authorization"] = f"Bearer ${{{entry.bearer_token_env_var}}}"
    folder = project / os.path.expanduser(expand(entry.cwd or ""))
    if "\0" in str(folder):
        raise BellglassError(f"{where}: its folder holds a NUL character", "Remove it")
    helper = expand(entry.headers_helper or entry.http_headers_helper)
    return Server(name, argv, folder, env, expand(url), headers, headers_helper=helper)


def _command(entry: _Entry, expand: Callable[[object], str], where: str) -> tuple[str, ...]:
    words = entry.command if isinstance(entry.command, list) else []
    if isinstance(line := entry.command, str) and line:
        # Cursor accepts a whole command line in `command`.
        whole = entry.args is None and not os.path.exists(expand(line))
        try:
            words = shlex.split(line) if whole else [line]
        except ValueError as error:
            raise BellglassError(f"{where}: cannot split `command`: {error}", "Put its arguments in `args`") from None
    argv = tuple(map(expand, (*words, *(entry.args or ())))) if words else ()
    # How a config from Windows starts npx.
    is_wrapped = [part.lower().removesuffix(".exe") for part in argv[:2]] == ["cmd", "/c"] and argv[2:]
    return argv[2:] if is_wrapped else argv


def _expand(variable: str, known: Mapping[str, str]) -> str:
    name, _, default = variable.partition(":-")
    if name in known:
        return known[name]
    if name in ("userHome", "HOME", "env:HOME"):
        return str(Path.home())
    if name in ("/", "pathSeparator"):
        return "/"
    return default or f"${{{variable}}}"
