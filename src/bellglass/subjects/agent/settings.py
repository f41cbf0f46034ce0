"""What a workspace and its skills hold that bears on an agent's own process. All of it is untrusted."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bellglass.agents.preset import Invocation, Preset
from bellglass.capture.paths import Links
from bellglass.errors import BellglassError
from bellglass.models.content import MALFORMED, Json
from bellglass.sandbox.protocol import Node, Sandbox
from bellglass.textfile import decode_text
from bellglass.tomlfile import parse_toml

_MAX_BYTES = 256 << 10
_UNREADABLE = (*MALFORMED, BellglassError)


def declared_servers(sandbox: Sandbox, preset: Preset, home: str, workdir: str) -> dict[str, tuple[str, ...]]:
    """Return the command of each MCP server in the agent's settings. It is only used to name their processes."""
    servers = {}
    for name in preset.mcp_settings:
        with suppress(*_UNREADABLE):
            settings = _read(sandbox, workdir, name.replace("~", home, 1))
            for key in ("mcp_servers", "mcpServers", "mcp"):
                for server, entry in settings.get(key, {}).items():
                    if isinstance(entry, dict) and (command := entry.get("command")):
                        words = [command] if isinstance(command, str) else command
                        servers[str(server)] = tuple(map(str, (*words, *entry.get("args", ()))))
    return servers


def link_targets(sandbox: Sandbox, folders: Iterable[str]) -> tuple[str, ...]:
    """Return the real paths that the symbolic links in these folders lead to."""
    links = Links(sandbox.readlink)
    nodes = (node for folder in folders for node in sandbox.walk(folder) if node.kind == "symlink")
    return tuple(sorted({links.resolve("/", node.path) for node in nodes}))


def plugins(sandbox: Sandbox, preset: Preset, workdir: str) -> tuple[str, ...]:
    """Return the folders and settings of the workspace that have the agent load code into its own process."""
    links = Links(sandbox.readlink)
    found = []
    for name in preset.plugin_folders:
        if any(node.kind != "dir" for node in sandbox.walk(links.resolve(workdir, name))):
            found.append(name)
    for name in preset.plugin_settings:
        try:
            found += [name] if preset.names_plugins(_read(sandbox, workdir, name)) else []
        except _UNREADABLE:  # the agent's parser need not agree with ours
            found.append(name)
    return tuple(found)


def project_files(sandbox: Sandbox, invocation: Invocation, workdir: str) -> Iterator[Node]:
    """Yield the files that the agent needs in its folder of a project, if the workspace has one and lacks them."""
    for name, text in invocation.project_files.items():
        folder, top = (posixpath.join(workdir, *name.split("/")[:depth]) for depth in (1, 2))
        if _kind(sandbox, folder) == "dir" and not _kind(sandbox, top):
            yield Node(posixpath.join(workdir, name), content=text.encode())


def _kind(sandbox: Sandbox, path: str) -> str:
    return next((node.kind for node in sandbox.walk(path)), "")


def _read(sandbox: Sandbox, workdir: str, name: str) -> Json:
    """Return a settings file, which is empty if it is not there."""
    data = b"".join(sandbox.read(Links(sandbox.readlink).resolve(workdir, name), _MAX_BYTES + 1))
    if not data:
        return {}
    if len(data) > _MAX_BYTES:
        raise ValueError("too large")
    import json5

    text = decode_text(data)
    settings: Json = parse_toml(text, name) if name.endswith(".toml") else json5.loads(text)
    return settings
