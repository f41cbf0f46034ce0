"""Vetting an MCP server: one record that holds its install, its start, its listings and a call of every tool."""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.runner.mcp.client import Interview
from bellglass.runner.mcp.code import Code, find_code
from bellglass.runner.mcp.folders import Folders
from bellglass.runner.mcp.server import ServerRun
from bellglass.runner.session import Session, Step
from bellglass.runner.sets import folder_names, run_set
from bellglass.sandbox.protocol import Node
from bellglass.spec.mcp.arguments import SAMPLE_NAME, SAMPLE_TEXT
from bellglass.spec.mcp.config import Server, load_servers
from bellglass.spec.mcp.install import CACHES, OFFLINE, QUIET, find_install
from bellglass.spec.mcp.probe import SECTION, TRANSCRIPT, Dialogue, Probe
from bellglass.spec.mcp.secrets import Secrets
from bellglass.spec.policy import Policy
from bellglass.spec.profile import load_profile
from bellglass.spec.spec import Spec
from bellglass.spec.strict import suggest

MAX_RESTARTS = 3
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


def vet_server(spec: Spec, out: Path | None = None, probe: Probe | None = None) -> Record:
    """Vet the server that `spec.command` starts."""
    if not spec.command:
        raise BellglassError("There is no server to vet", "Give its command after `--`, or name an MCP config")
    probe = probe or Probe()
    if probe.url and not _is_local(probe.url):
        raise BellglassError(
            "--url is not a plain HTTP address of the sandbox", "Write it as http://127.0.0.1:PORT/mcp"
        )
    return _vet(Server("", spec.command, Path.cwd(), url=probe.url), spec, out, probe, Secrets())


def vet_config(
    path: Path,
    spec: Spec,
    out: Path | None = None,
    probe: Probe | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> list[Record]:
    """Vet each server of a config in a sandbox of its own. With several, `out` is a folder of records."""
    probe = probe or Probe()
    servers = load_servers(path, probe.servers)

    def vet_one(number: int, server: Server, place: Path | None) -> Record:
        progress(f"Vetting {server.name} ({number} of {len(servers)})")
        secrets = Secrets()
        harmless = replace(
            server,
            command=secrets.command(server.command),
            headers={key: secrets.setting(key, value, f"header {key}") for key, value in server.headers.items()},
            url=secrets.setting("url", server.url, "url"),
        )
        return _vet(harmless, spec, place, probe, secrets, path, len(servers) > 1)

    if len(servers) == 1:
        return [vet_one(1, servers[0], out)]
    runs = (partial(vet_one, number, server) for number, server in enumerate(servers, 1))
    return run_set(out, "mcp", dict(zip(folder_names(server.name for server in servers), runs, strict=True)))


def _vet(
    server: Server,
    spec: Spec,
    out: Path | None,
    probe: Probe,
    secrets: Secrets,
    config: Path | None = None,
    one_of_many: bool = False,
) -> Record:
    env = {name: secrets.setting(name, value) for name, value in (server.env | spec.env).items()}
    workspace = Path(os.path.abspath(spec.workspace)) if spec.workspace else None
    spec = msgspec.structs.replace(spec, command=server.command, env=env, workspace=workspace and str(workspace))
    if not server.command or (server.url and not _is_local(server.url)):
        return _remote(server, spec, out)
    code = find_code(server.command, server.folder, env, workspace)
    folders = Folders(spec, server.folder, code.paths)
    argv = (code.argv[0], *map(folders.argument, code.argv[1:]))
    with Session(spec, out, label="mcp", mounts=code.mounts, policy=_policy(spec, code)) as session:
        session.decoys += secrets.decoys
        session.env |= {
            name: place for name, value in env.items() if value[:1] == "/" and (place := folders.in_workspace(value))
        }
        session.env |= code.env | {"PATH": code.search_path(session.env["PATH"])}
        dialogue = Dialogue(name=server.name or _name(server.command), code=code.paths, folders=folders.stand_ins)
        session.sections[SECTION] = dialogue
        if (step_env := _install(session, argv)) is not None:
            session.prepare()
            if config and (copy := folders.in_workspace(os.path.abspath(config))):
                session.put([Node(copy, content=b"" if copy.endswith(".toml") else b"{}\n")])  # It holds real secrets.
            session.put(Node(place, "dir", 0o755) for place in folders.stand_ins)
            session.put([Node(f"{spec.workdir}/{SAMPLE_NAME}", content=SAMPLE_TEXT.encode())])
            _interview(session, server, argv, step_env, msgspec.structs.replace(probe, url=server.url), one_of_many)
    return session.record


def _policy(spec: Spec, code: Code) -> Policy:
    """A profile does not list the server's own code, which is always granted."""
    if not spec.enforce:
        return spec.policy
    profile = load_profile(Path(spec.enforce))
    own = {"read": (*profile.read, *code.paths), "programs": (*profile.programs, *code.programs)}
    return msgspec.structs.replace(profile, **own).policy(spec)


def _install(session: Session, argv: tuple[str, ...]) -> dict[str, str] | None:
    """Do what `npx` or `uvx` would download, and return the settings that make it use that. `None` if it failed."""
    install = find_install(argv)
    if install is None:
        return {}
    for cache in CACHES:
        session.ignore(f"{session.spec.home}/{cache}")
    result = session.run(Step(f"install {install.package}", install.argv, "install", env=QUIET))
    # Their caches are keyed by the registry's address.
    return session.gateway.install_settings()[0] | OFFLINE if result.exit_code == 0 else None


def _interview(
    session: Session, server: Server, argv: tuple[str, ...], env: dict[str, str], probe: Probe, one_of_many: bool
) -> None:
    dialogue: Dialogue = session.sections[SECTION]
    with (session.folder / TRANSCRIPT).open("xb") as transcript:
        interview = Interview(probe, session.spec.workdir, session.now, transcript)
        transport = "stdio"
        try:
            for life in range(MAX_RESTARTS + 1):
                run, calls = ServerRun(session, interview, probe, server.headers), len(interview.calls)
                result = asyncio.run(run.run("server" + f" (restart {life})" * bool(life), argv, env))
                transport = run.transport
                # One tool that crashes or hangs must not hide what the others do.
                if (
                    not interview.remaining
                    or len(interview.calls) == calls
                    or result.ending in ("timeout", "interrupted")
                ):
                    break
        finally:
            session.spans += interview.spans
            session.sections[SECTION] = msgspec.structs.replace(
                dialogue,
                name=server.name or interview.server_name[:100] or dialogue.name,
                transport=transport,
                protocol=interview.protocol,
                instructions=interview.instructions,
                listings=tuple(interview.listings),
                calls=tuple(interview.calls),
                said=tuple(interview.said),
                problems=tuple(dict.fromkeys(_problems(interview, () if one_of_many else tuple(probe.arguments)))),
            )


def _problems(interview: Interview, expected: tuple[str, ...]) -> list[str]:
    problems = interview.problems[:20]
    tools = {tool.name for listing in interview.listings for tool in listing}
    if interview.remaining:
        problems.append(
            f"{len(interview.remaining)} of the tools went uncalled, starting with {interview.remaining[0]}"
        )
    if not tools and not problems:
        problems.append("the server lists no tools, so there was nothing to call")
    for name in expected:
        if tools and name not in tools:
            problems.append(f"arguments were given for {name}, which the server does not list. {suggest(name, tools)}")
    return problems


def _remote(server: Server, spec: Spec, out: Path | None) -> Record:
    """A server that runs elsewhere cannot be watched, and calling its every tool would do real things."""
    host = re.sub(r"^\w+://([^/]*@)?", "", server.url).partition("/")[0]
    problem = f"the server at {host} runs outside the sandbox and was not contacted; vet the command that starts it"
    with Session(spec, out, label="mcp") as session:
        session.sections[SECTION] = Dialogue(name=server.name, transport="http", problems=(problem,))
    return session.record


def _is_local(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme == "http" and parts.hostname in _LOOPBACK and bool(parts.port)
    except ValueError:
        return False


def _name(command: tuple[str, ...]) -> str:
    install = find_install(command)
    return install.package if install else " ".join(os.path.basename(word) for word in command[:2])[:100]
