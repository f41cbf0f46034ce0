"""The servers of a config, in a form that may be stored, hashed or sent to a worker."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bellglass.spec.spec import Spec
from bellglass.subjects.mcp.code import find_code
from bellglass.subjects.mcp.config import Server, load_servers
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import with_decoys


def find_servers(config: Path, spec: Spec, keep: Collection[str]) -> Iterator[tuple[Server, tuple[str, ...]]]:
    """Yield each server with `spec.env` added and its secrets swapped, the same each time, and its code's paths."""
    workspace = Path(spec.workspace) if spec.workspace else None
    for listed in load_servers(config):
        real = replace(listed, env=listed.env | spec.env)
        server, _ = with_decoys(real, Source.on_host(real, workspace).use, seed=0, keep=keep, workspace=workspace)
        yield server, find_code(server.command, server.folder, server.env, workspace).paths if server.command else ()
