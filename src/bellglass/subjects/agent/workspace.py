"""What a workspace and its skills hold that bears on an agent's own process. All of it is untrusted."""

import posixpath
from collections.abc import Iterable, Iterator

from bellglass.agents.preset import Invocation, Preset
from bellglass.capture.paths import Links
from bellglass.models.content import MALFORMED
from bellglass.sandbox.protocol import Node, Sandbox
from bellglass.subjects.agent.files import MAX_SETTINGS_BYTES
from bellglass.textfile import decode_text


def link_targets(sandbox: Sandbox, folders: Iterable[str]) -> tuple[str, ...]:
    """Return the real paths that the symbolic links in these folders lead to."""
    links = Links(sandbox.readlink)
    nodes = (node for folder in folders for node in sandbox.walk(folder) if node.kind == "symlink")
    return tuple(sorted({links.resolve("/", node.path) for node in nodes}))


def plugins(sandbox: Sandbox, preset: Preset, workdir: str) -> tuple[str, ...]:
    """Return the folders and settings of the workspace that have the agent load code into its own process."""
    links = Links(sandbox.readlink)
    found = [
        name
        for name in preset.plugin_folders
        if any(node.kind != "dir" for node in sandbox.walk(links.resolve(workdir, name)))
    ]
    for name in preset.plugin_settings:
        data = b"".join(sandbox.read(links.resolve(workdir, name), MAX_SETTINGS_BYTES + 1))
        if data and _may_name_plugins(data, preset):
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


def _may_name_plugins(data: bytes, preset: Preset) -> bool:
    """Settings that we cannot read may: the agent's parser need not agree with ours."""
    import json5

    try:
        return len(data) > MAX_SETTINGS_BYTES or preset.names_plugins(json5.loads(decode_text(data)))
    except MALFORMED:
        return True
