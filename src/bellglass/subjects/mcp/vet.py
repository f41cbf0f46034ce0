"""Vetting an MCP server: one record that holds its install, its start, its listings and a call of every tool."""

import os
import random
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from bellglass.analysis.context.programs import tool_name
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.mcp import McpSection
from bellglass.record.sections.section import stored
from bellglass.record.store import new_folder
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.runner.writer import VERSIONS, RecordWriter, stored_spec
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.policy import Policy
from bellglass.spec.profile import load_profile
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Budget, Progress
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.mcp.browser import browser_files
from bellglass.subjects.mcp.cached import Cached, cached_packages
from bellglass.subjects.mcp.client.arguments import SAMPLE_NAME, SAMPLE_TEXT
from bellglass.subjects.mcp.code import Code, code_of
from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.exercise import amend, exercise_server
from bellglass.subjects.mcp.folders import Folders
from bellglass.subjects.mcp.forcing.passes import ServerForcing
from bellglass.subjects.mcp.install import CACHES, OFFLINE, QUIET, UV_TOOLS, find_install
from bellglass.subjects.mcp.options import Options
from bellglass.subjects.mcp.plugin_copy import PluginCopy
from bellglass.subjects.mcp.remote import Remote
from bellglass.subjects.mcp.secrets.files import PrivateFiles
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import with_decoys
from bellglass.subjects.session import new_session

_HELPER_SECONDS = 10
# In an empty folder, each tool of a server for git would only answer with an error.
_REPOSITORY = "git init -q -b main && git add . && git -c user.name=a -c user.email=a@example.invalid commit -qm Begin"
_PACKAGES = {"uvx": "uv", "npx": "Node.js", "npm": "Node.js", "node": "Node.js"}


def vet_server(server: Server, spec: Spec, out: Path | None, options: Options, progress: Progress) -> Record:
    return _Vet(replace(server, env=server.env | spec.env), spec, options, progress).record(out)


class _Vet:
    def __init__(self, real: Server, spec: Spec, options: Options, progress: Progress) -> None:
        self._real, self._options, self._progress = real, options, progress
        self._workspace = workspace = Path(os.path.abspath(spec.workspace)) if spec.workspace else None
        keep, seed = options.probe.keep, random.SystemRandom().getrandbits(128)
        self._swap = partial(with_decoys, real, seed=seed, keep=keep, workspace=workspace)
        self._source = source = Source.on_host(real, workspace)
        server, self._decoys = self._swap(source.use)
        code = code_of(server, workspace)
        self._plugin = PluginCopy(server.root, *options.plugin) if server.root in code.paths else None
        self._code = self._plugin.moved_code(code) if self._plugin else code
        self._server = server = self._moved(server)
        """As the sandbox and the record may know it."""
        self._spec = msgspec.structs.replace(
            spec, command=server.command, env=server.env, workspace=workspace and str(workspace)
        )
        self._folders = Folders(self._spec, server.folder, self._code.paths)
        self._packages: tuple[str, ...] = ()
        self._private = PrivateFiles(options.config, keep, source.use_in_file)

    def _moved(self, server: Server) -> Server:
        return self._plugin.moved_server(server) if self._plugin else server

    def record(self, out: Path | None) -> Record:
        server, spec, code = self._server, self._spec, self._code
        remote = None if server.is_started_here else Remote(self._real, server, spec, self._options)
        if remote and (spec.text_only or not server.headers_helper):
            return _without_sandbox(remote, spec, out)
        plugin = self._plugin
        mounted = [path for path in code.paths if not plugin or path != plugin.place]
        mounts = [Mount(Path(path), path, programs_only=True) for path in mounted]
        with (
            self._private.covered([*mounted, *spec.tools]) as swapped,
            cached_packages(spec, () if remote else code.argv, plugin, self._progress) as cached,
            new_session(
                spec, out, label="mcp", mounts=(*mounts, *swapped, *cached.mounts), policy=_policy(spec, code)
            ) as session,
        ):
            session.decoys += self._decoys
            session.env |= code.env | {"PATH": code.search_path(session.env["PATH"])}
            session.set_section(McpSection(name=server.name or _name(server.command), code=code.paths))
            if plugin:
                plugin.put(session, self._private.copies(plugin.root, plugin.place))
            if remote:
                for section in remote.sections(session.folder):
                    session.set_section(section)
                amend(session, code=code.paths)
                self._furnish(session)
                self._run_helper(session)
            elif start := self._install(session, cached):
                self._furnish(session)
                self._run_helper(session)
                self._exercise(session, start)
            self._name_missing_program(session)
        return session.record

    def _install(self, session: Session, cached: Cached) -> Step | None:
        """Do what `npx` or `uvx` would download, and return the step that starts the server. `None` if it failed."""
        argv = (self._code.argv[0], *map(self._folders.argument, self._code.argv[1:]))
        install = find_install(argv)
        if install is None:
            return self._install_in_plugin(session, Step("server", argv), cached)
        for cache in CACHES:
            session.ignore(f"{session.spec.home}/{cache}")
        lock = {"UV_TOOL_DIR": f"{session.spec.home}/{UV_TOOLS}"}
        step = Step(f"install {install.package}", install.argv, "install", env=QUIET | lock)
        if cached.install(session, step).exit_code != 0:
            return None
        # Only now is there code in which to look the settings up.
        self._source = source = Source.installed(argv, session.sandbox, session.spec.home)
        self._server, self._private.look_up = self._moved(self._swap(source.use)[0]), source.use_in_file
        # Their caches are keyed by the registry's address.
        offline = session.gateway.install_settings()[0] | OFFLINE | lock
        return Step("server", _change_settings(session, argv, self._server), env=offline)

    def _install_in_plugin(self, session: Session, start: Step, cached: Cached) -> Step | None:
        """Make beforehand the install that its start makes in its own folder, so that the start finds nothing to do."""
        plugin = self._plugin
        if not plugin or not (argv := plugin.install(start.argv)):
            return start
        if argv[0] == tool_name(start.argv[0]):
            argv = (start.argv[0], *argv[1:])
        self._packages = (plugin.packages, *(f"{session.spec.home}/{cache}" for cache in CACHES))
        for folder in self._packages:
            session.ignore(folder)
        if (
            cached.install(session, Step("install its package.json", argv, "install", plugin.place, QUIET)).exit_code
            != 0
        ):
            return None
        return replace(start, env=session.gateway.install_settings()[0] | OFFLINE)

    def _furnish(self, session: Session) -> None:
        """Put the workspace, the stand-ins for other folders and a sample file into the sandbox."""
        server, folders, workdir = self._server, self._folders, self._spec.workdir
        paths = {name: path for name, path in server.env.items() if path[:1] == "/" and name != "PATH"}
        moved = {name: folders.in_workspace(path) for name, path in paths.items() if name not in self._code.env}
        session.env |= {name: place for name, place in moved.items() if place}
        _prepare(session, list(self._private.copies(self._workspace, workdir)) if self._workspace else [])
        session.put(Node(place, "dir", 0o755) for place in folders.stand_ins)
        marks = Marks(session)
        session.put([marks.put_in(Node(f"{workdir}/{SAMPLE_NAME}", content=SAMPLE_TEXT.encode()))])
        session.put(list(marks.messages(self._source.spells)))
        session.put(list(browser_files(session, (*self._code.paths, *self._spec.tools))))
        if not self._workspace and "git" in re.findall("[a-z]+", " ".join(map(os.path.basename, server.command))):
            session.run(
                Step("make a repository", ("/bin/sh", "-c", _REPOSITORY), "setup", must_succeed=False, linger=0)
            )
        withheld = tuple(dict.fromkeys([*server.withheld_modes, *self._private.withheld_modes]))
        amend(session, folders=folders.stand_ins, placeholders=server.placeholders, withheld_modes=withheld)

    def _run_helper(self, session: Session) -> None:
        """The client runs this on the user's machine before it connects, wherever the server is."""
        server = self._server
        if server.headers_helper:
            env = {"CLAUDE_CODE_MCP_SERVER_NAME": server.name, "CLAUDE_CODE_MCP_SERVER_URL": server.url}
            # A relative path has been mounted where it is on the host.
            cwd = (
                str(server.folder) if any(Path(one).is_relative_to(server.folder) for one in self._code.paths) else None
            )
            cwd = self._plugin.moved(str(server.folder)) if self._plugin else cwd
            argv = ("/bin/sh", "-c", server.headers_helper)
            session.run(Step("headersHelper", argv, env=env, cwd=cwd, timeout=_HELPER_SECONDS))

    def _exercise(self, session: Session, start: Step) -> None:
        server, options = self._server, self._options
        budget = Budget(self._spec.limits.budget, self._progress)
        forcing = ServerForcing(session, server, options.probe, options.wants_reach, self._packages)
        try:
            first_step = exercise_server(session, server, start, options, budget, forcing.reserve)
            forcing.run(start, first_step, budget)
        finally:
            session.set_section(forcing.section(budget, withheld=_values(self._moved(self._real)) - _values(server)))

    def _name_missing_program(self, session: Session) -> None:
        program = self._server.command[0] if self._server.command else "/"
        if not self._code.programs and "/" not in program and session.steps[-1].ending == "unstarted":
            fix = f"Install {_PACKAGES.get(program, 'it')}, or add its folder to PATH"
            amend(session, problems=(f"the server could not start: `{program}` is not installed. {fix}",))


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


def _without_sandbox(remote: Remote, spec: Spec, out: Path | None) -> Record:
    writer = RecordWriter(new_folder(out, "mcp"))
    writer.write_events(())
    section, *text = remote.sections(writer.folder)
    sections = stored(msgspec.structs.replace(section, only_read=True), *text)
    return writer.finish(Run(spec=stored_spec(spec), ending="unstarted", sections=sections, versions=VERSIONS))


def _name(command: tuple[str, ...]) -> str:
    install = find_install(command) if command else None
    return install.package if install else " ".join(os.path.basename(word) for word in command[:2])[:100]
