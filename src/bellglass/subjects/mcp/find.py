"""The servers that a config or a command names, as subjects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.spec.spec import Spec
from bellglass.subjects.mcp.code import find_code
from bellglass.subjects.mcp.config import Server, is_local, load_servers
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import with_decoys
from bellglass.subjects.probe import Probe
from bellglass.subjects.subject import Search, Subject


@dataclass(frozen=True, kw_only=True)
class ServerSubject(Subject):
    kind = "server"

    server: Server
    probe: Probe
    config: Path | None
    one_of_many: bool
    wants_reach: bool

    def __str__(self) -> str:
        return self.name

    def record(self, spec: Spec, out: Path | None) -> Record:
        from bellglass.subjects.mcp.vet import vet_server  # The SDK is slow to import.

        return vet_server(
            self.server, spec, out, self.probe, self.config, self.one_of_many, self.progress, self.wants_reach
        )

    def settings(self) -> object:
        return [
            asdict(self.server) | {"folder": str(self.server.folder), "name": ""},
            self.probe.keep,
            self.wants_reach,
        ]

    def own_spec(self, spec: Spec) -> Spec:
        return msgspec.structs.replace(spec, env={})


@contextmanager
def find(path: Path | None, search: Search) -> Iterator[Sequence[Subject]]:
    """Yield the servers of the config at `path`, or with no path the one that the spec's command starts."""
    probe = search.probe or Probe()
    servers = load_servers(path, probe.servers) if path else [_given(search.spec.command, probe.url)]
    several, source = len(servers) > 1, str(path or "")
    make = partial(
        ServerSubject, source=source, probe=probe, config=path, one_of_many=several, wants_reach=search.wants_reach
    )
    found = [make(name=server.name, server=server, progress=search.progress) for server in servers]
    yield [_portable(subject, search.spec) for subject in found] if search.portable else found


def _given(command: tuple[str, ...], url: str) -> Server:
    if not command:
        raise BellglassError("There is no server to vet", "Give its command after `--`, or name an MCP config")
    if url and not is_local(url):
        fix = "Write it as http://127.0.0.1:PORT/mcp"
        raise BellglassError("--url is not a plain HTTP address of the sandbox", fix)
    return Server("", command, Path.cwd(), url=url)


def _portable(subject: ServerSubject, spec: Spec) -> ServerSubject:
    """Swap its secrets, the same way each time. Not even a hash may come from one: a short one could be found."""
    workspace = Path(spec.workspace) if spec.workspace else None
    real = replace(subject.server, env=subject.server.env | spec.env)
    server, _ = with_decoys(real, Source.on_host(real, workspace).use, 0, subject.probe.keep, workspace)
    code = find_code(server.command, server.folder, server.env, workspace).paths if server.command else ()
    return replace(subject, server=server, code=code, config=None)
