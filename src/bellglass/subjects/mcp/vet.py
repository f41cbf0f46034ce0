"""Vetting an MCP server: one record that holds its install, its start, its listings and a call of every tool."""

import os
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from bellglass import hosts
from bellglass.record.record import Record
from bellglass.record.sections.mcp import McpSection
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.policy import Policy
from bellglass.spec.profile import SYSTEM, covers, load_profile
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Budget, Progress
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.mcp.client.arguments import SAMPLE_NAME, SAMPLE_TEXT
from bellglass.subjects.mcp.code import Code, find_code
from bellglass.subjects.mcp.config import Server, is_local
from bellglass.subjects.mcp.exercise import amend, exercise_server
from bellglass.subjects.mcp.forcing.passes import ServerForcing
from bellglass.subjects.mcp.install import CACHES, OFFLINE, QUIET, find_install
from bellglass.subjects.mcp.secrets.files import PrivateFiles
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import with_decoys
from bellglass.subjects.probe import Probe
from bellglass.subjects.session import new_session

# A config may come from another machine, where its folders do exist.
_USER_FOLDER = re.compile(r"(~/|/Users/|/home/|/path/to/|[A-Za-z]:[\\/])(?!.*\.\w{1,5}$)")


def vet_server(
    server: Server,
    spec: Spec,
    out: Path | None,
    probe: Probe,
    config: Path | None,
    one_of_many: bool,
    progress: Progress,
    wants_reach: bool,
) -> Record:
    workspace = Path(os.path.abspath(spec.workspace)) if spec.workspace else None
    real = replace(server, env=server.env | spec.env)
    swap = partial(with_decoys, real, seed=random.SystemRandom().getrandbits(128), keep=probe.keep, workspace=workspace)
    source = Source.on_host(real, workspace)
    server, decoys = swap(source.use)
    spec = msgspec.structs.replace(spec, command=server.command, env=server.env, workspace=workspace and str(workspace))
    if not server.command or (server.url and not is_local(server.url)):
        return _elsewhere(server, spec, out)
    code = find_code(server.command, server.folder, server.env, workspace)
    mounts = [Mount(Path(path), path, programs_only=True) for path in code.paths]
    folders = _Folders(spec, server.folder, code.paths)
    private = PrivateFiles(config, probe.keep, source.use_in_file)
    with (
        private.covered([*code.paths, *spec.tools]) as swapped,
        new_session(spec, out, label="mcp", mounts=(*mounts, *swapped), policy=_policy(spec, code)) as session,
    ):
        session.decoys += decoys
        session.env |= code.env | {"PATH": code.search_path(session.env["PATH"])}
        session.set_section(McpSection(name=server.name or _name(server.command), code=code.paths))
        argv = (code.argv[0], *map(folders.argument, code.argv[1:]))
        if (offline := _install(session, argv)) is not None:
            if offline:  # Only now is there code in which to look the settings up.
                source = Source.installed(argv, session.sandbox, spec.home)
                server, private.look_up = swap(source.use)[0], source.use_in_file
                argv = _change_settings(session, argv, server)
            paths = {name: path for name, path in server.env.items() if path[:1] == "/" and name != "PATH"}
            moved = {name: folders.in_workspace(path) for name, path in paths.items() if name not in code.env}
            session.env |= {name: place for name, place in moved.items() if place}
            _prepare(session, list(private.copies(workspace, spec.workdir)) if workspace else [])
            session.put(Node(place, "dir", 0o755) for place in folders.stand_ins)
            session.put([Marks(session).put_in(Node(f"{spec.workdir}/{SAMPLE_NAME}", content=SAMPLE_TEXT.encode()))])
            withheld = tuple(dict.fromkeys([*server.withheld_modes, *private.withheld_modes]))
            amend(session, folders=folders.stand_ins, placeholders=server.placeholders, withheld_modes=withheld)
            start, budget = Step("server", argv, env=offline), Budget(spec.limits.budget, progress)
            forcing = ServerForcing(session, server, probe, wants_reach)
            try:
                exercise_server(session, server, start, probe, one_of_many, budget, forcing.reserve)
                forcing.run(start, budget)
            finally:
                session.set_section(forcing.section(budget, withheld=_values(real) - _values(server)))
        if not code.programs and "/" not in argv[0] and session.steps[-1].ending == "unstarted":
            package = {"uvx": "uv", "npx": "Node.js", "npm": "Node.js", "node": "Node.js"}.get(argv[0], "it")
            fix = f"Install {package}, or add its folder to PATH"
            amend(session, problems=(f"the server could not start: `{argv[0]}` is not installed. {fix}",))
    return session.record


def _values(server: Server) -> set[str]:
    return {*server.command, *server.env.values(), *server.headers.values()}


def _change_settings(session: Session, argv: tuple[str, ...], server: Server) -> tuple[str, ...]:
    """Change only the values that differ from the spec's, since paths among the others have been rewritten."""
    before = session.spec
    session.spec = msgspec.structs.replace(before, command=server.command, env=server.env)
    session.env |= {name: value for name, value in server.env.items() if value != before.env[name]}
    words = zip(argv, before.command, server.command, strict=True)
    return tuple(word if old == new else new for word, old, new in words)


def _prepare(session: Session, replaced: list[Node]) -> None:
    session.prepare(replaced)
    if replaced and os.path.exists(Path(session.spec.workspace or "", ".git")):
        # Or `git diff` would print the committed values as lines that we removed.
        hide = 'git ls-files -z -- "$@" | git update-index -z --assume-unchanged --stdin'
        argv = ("/bin/sh", "-c", hide, "sh", *(node.path for node in replaced))
        session.run(Step("hide the swapped files from git", argv, "setup", must_succeed=False, linger=0))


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


def _elsewhere(server: Server, spec: Spec, out: Path | None) -> Record:
    """A server that runs elsewhere cannot be watched, and calling its every tool would do real things."""
    host = hosts.parse(server.url).host
    problem = f"the server at {host} runs outside the sandbox and was not contacted; vet the command that starts it"
    if not server.url:
        problem = "an editor's extension starts this server, and the config has no command; vet that with `--mcp --`"
    with new_session(spec, out, label="mcp") as session:
        session.set_section(McpSection(name=server.name, transport="http", problems=(problem,)))
    return session.record


def _name(command: tuple[str, ...]) -> str:
    install = find_install(command)
    return install.package if install else " ".join(os.path.basename(word) for word in command[:2])[:100]


class _Folders:
    """The folders that a server's command names. It gets a copy of the workspace, and empty stand-ins for the rest."""

    def __init__(self, spec: Spec, base: Path, mounted: Sequence[str]) -> None:
        self._spec, self._base = spec, base
        self._present = (*SYSTEM, spec.workdir, spec.home, *mounted, *map(os.path.abspath, spec.tools))
        self.stand_ins: dict[str, str] = {}
        """The host folder that each empty folder in the sandbox stands for."""

    def argument(self, word: str) -> str:
        option, path = re.split("(?<==)", word, maxsplit=1) if re.match(r"--[\w-]+=", word) else ("", word)
        return option + (self.in_workspace(path) or self._stand_in(path) or path)

    def in_workspace(self, word: str) -> str:
        """Return where a host path is in the copy of the workspace, if it is there."""
        workspace = self._spec.workspace
        if not workspace or not word or covers(self._present, word):
            return ""
        path = Path(os.path.realpath(self._base / os.path.expanduser(word)))
        relative = not word.startswith(("/", "~"))
        if relative and (os.path.exists(Path(workspace, word)) or not os.path.exists(path)):
            return ""
        inside = path.is_relative_to(os.path.realpath(workspace))
        return str(self._spec.workdir / path.relative_to(os.path.realpath(workspace))) if inside else ""

    def _stand_in(self, word: str) -> str:
        real = os.path.abspath(self._base / os.path.expanduser(word))
        named = word.startswith(("/", "~")) or (word.startswith(".") and not self._spec.workspace)
        if not ((named and os.path.isdir(real)) or _USER_FOLDER.match(word)):
            return ""
        if covers(self._present, word) or real in ("/", "/tmp", "/var/tmp"):
            return ""
        for place, known in self.stand_ins.items():
            if known == real:
                return place
        first = not self._spec.workspace and not self.stand_ins
        place = self._spec.workdir if first else f"/tmp/folder-{len(self.stand_ins) + 1}"
        self.stand_ins[place] = real
        return place
