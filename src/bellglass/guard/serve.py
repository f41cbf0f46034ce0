"""Running an MCP server for daily use, with only what its profile grants."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from bellglass.cache import cache_folder
from bellglass.capture.gaps import Gaps
from bellglass.errors import BellglassError
from bellglass.gateway.gateway import Gateway
from bellglass.guard.denials import Denials
from bellglass.guard.files.access import Access
from bellglass.guard.files.broker import brokering, require_listener
from bellglass.guard.files.mounts import Grants, find_grants, plan_covers, plan_mounts
from bellglass.guard.files.operations import Rights
from bellglass.guard.identity import git_identity
from bellglass.guard.install import Installation
from bellglass.guard.signals import Ended, Signals
from bellglass.guard.state import TEMPORARY, State, name_discarded, state_root, temporary_files
from bellglass.guard.tools import pinned_streams
from bellglass.guard.view import HOME, View
from bellglass.runner import environment
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.protocol import Blueprint, Launch, Mount, Node, Sandbox
from bellglass.scratch import scratch_folder
from bellglass.spec.interpreters import with_interpreters
from bellglass.spec.policy import Policy
from bellglass.spec.profile import SYSTEM, Profile, beneath, covers, in_sandbox, load_profile, without
from bellglass.spec.spec import WORKSPACE, Limits, RecorderName, Spec
from bellglass.subjects.mcp.code import Code, find_code
from bellglass.subjects.mcp.install import OFFLINE, find_install

if TYPE_CHECKING:
    from bellglass.analysis.approval.approvals import Approvals

_UNLIMITED = 1 << 30
_LIMITS = Limits(memory_mb=_UNLIMITED, capture_mb=_UNLIMITED)
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_STEP = 1


def guard(
    profile_path: Path,
    command: Sequence[str],
    say: Callable[[str], None],
    workspace: Path | None = None,
    trace: bool = False,
    approvals: "Approvals | None" = None,
) -> Ended:
    """Run a server for the client on this process's standard streams."""
    profile = load_profile(profile_path)
    require_listener()
    view = View(_workspace(workspace, profile), Path.home())
    named = {name: os.environ[name] for name in profile.env if name in os.environ}
    tools, own_files = profile.tools, [profile_path]
    held_env: dict[str, str] = {}
    if approvals:
        from bellglass.guard.approved import hold

        command, held_env, approved = hold(approvals, command, named, say)
        tools = approved if tools is None else dict(tools.items() & approved.items())
        own_files.append(approvals.file)
    code = find_code(command, Path.cwd(), named)
    env = environment.subject_env(Spec(), {}, {}) | named | code.env | held_env
    env["PATH"] = code.search_path(env["PATH"])
    denials = Denials(profile, view, named.values(), say, trace)
    grants = find_grants(profile, view)
    access = _access(grants, view, code, own_files)
    state = State(profile_path)
    for note in dict.fromkeys([*grants.notes, *access.notes, *state.notes()]):
        say(note)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        install = find_install(code.argv)
        installation = Installation(stack, install, profile, state.folder, say) if install else None
        granted = plan_mounts(grants, view, code.paths)
        private = [*state.mounts(profile, view, granted), *(installation.mounts if installation else ())]
        mounts = [*granted, *plan_covers(access.secrets, granted, scratch), *private]
        signals = Signals(stack)
        sandbox, gateway = _open(stack, scratch, mounts, profile, denials, trace)
        sandbox.put(git_identity(access.repositories, view, granted))
        cwd = _working_folder(sandbox, view, mounts)
        if installation:
            ungranted = Rights(Access(Grants(), view, (), ()), (), denials, None, ("/",))
            if (installed := installation.complete(sandbox, gateway, code, signals, ungranted)) != 0:
                return signals.ended(installed)
            signals.attach(None)
            installation.name_other_data()
            env |= gateway.install_settings()[0] | OFFLINE | installation.env
        if trace:
            stack.enter_context(denials.following(scratch / f"{_STEP:03}.strace", cwd))
        writable = (*TEMPORARY, *(mount.path for mount in private))
        programs = _programs(profile, view, access, [*code.programs, *(installation.programs if installation else ())])
        readable = _readable(access, grants, code, granted, writable)
        sources = [(mount.path, os.path.realpath(mount.source)) for mount in granted]
        notify = stack.enter_context(brokering(Rights(access, sources, denials, readable, writable)))
        stdin, stdout = _STDIN, _STDOUT
        if tools is not None:
            stdin, stdout = stack.enter_context(pinned_streams(tools, stdin, stdout, denials.note))
        gateway.enter(_STEP, "subject")
        policy = Policy(readable=readable, writable=writable, programs=programs)
        before = temporary_files(sandbox)
        launch = Launch(
            code.argv, env, cwd, math.inf, stdout, _STDERR, _STEP, stdin, policy, started=signals.attach, notify=notify
        )
        result = sandbox.run(launch)
        for note in sandbox.notes:
            say(note)
        if discarded := temporary_files(sandbox) - before:
            denials.note(name_discarded(discarded))
        return signals.ended(result.code)


def _access(grants: Grants, view: View, code: Code, own_files: Sequence[Path]) -> Access:
    # A server may not change its own code, unless that is the very project that it was given to work on.
    own = [Path(path) for path in code.paths if not covers([WORKSPACE], view.entry(Path(path)))]
    # Later runs trust what is in the cache, and the state folder holds other servers' data.
    return Access(grants, view, [*grants.denied, state_root(), cache_folder("")], [*own_files, *own])


def _open(
    stack: ExitStack, scratch: Path, mounts: list[Mount], profile: Profile, denials: Denials, trace: bool
) -> tuple[Sandbox, Gateway]:
    recorder: RecorderName = "strace" if trace else "none"
    blueprint = Blueprint(scratch, Gaps(), _LIMITS, recorder=recorder, mounts=tuple(mounts), as_caller=True)
    sandbox = stack.enter_context(closing(open_sandbox("namespace", blueprint)))
    policy = Policy(allow_hosts=profile.hosts, refuse_others=True)
    gateway = Gateway(
        sandbox.listeners, policy, scratch, Gaps(), (), _UNLIMITED << 20, keep_content=False, on_denied=denials.network
    )
    stack.enter_context(closing(gateway)).start()
    sandbox.put(environment.support_files(gateway.ca_pem))
    return sandbox, gateway


def _workspace(named: Path | None, profile: Profile) -> Path | None:
    if not named and not profile.workspace:
        return None
    folder = Path(os.path.abspath(named or os.path.expanduser(profile.workspace)))
    if not folder.is_dir():
        raise BellglassError(f"The workspace {folder} is not a folder", "Correct `workspace`, or give --workspace")
    return folder


def _programs(profile: Profile, view: View, access: Access, needed: list[str]) -> tuple[str, ...]:
    """Landlock lets a server read what it may run, so a folder of programs is granted around the secrets in it."""
    listed: list[str] = []
    for entry in profile.programs:
        place, real = in_sandbox(entry, HOME, WORKSPACE), (view.real(entry) or Path(entry)).resolve()
        within = [rest for secret in access.secret_places if (rest := beneath(secret, str(real)))]
        listed += without(place, [os.path.join(place, rest) for rest in within], real)
    return tuple(with_interpreters([*needed, *listed], lambda path: view.real(path) or Path(path)))


def _readable(
    access: Access, grants: Grants, code: Code, granted: Sequence[Mount], writable: Sequence[str]
) -> tuple[str, ...] | None:
    """Return what the server may open by itself, or `None` for all that is mounted, which is quicker.

    A cover comes off when the host replaces the file beneath it, as a login does, and a mounted file goes stale then.
    Where that can happen, the broker opens the granted files.
    """
    if not access.may_hold_secrets and not any(grant.real.is_file() for grant in grants.write):
        return None
    # A rule on a folder would reach what is mounted within it.
    private = [folder for folder in writable if not any(covers([folder], mount.path) for mount in granted)]
    own = [path for path in code.paths if not any(covers([path], place) for place in access.secret_places)]
    return (*SYSTEM, *own, *private)


def _working_folder(sandbox: Sandbox, view: View, mounts: list[Mount]) -> str:
    """Stay where the client started us if the server may see that. Otherwise start in the workspace, as under `vet`."""
    places = [mount.path for mount in mounts]
    here = os.getcwd()
    if covers(places, here) and (view.workspace is None or Path(here).is_relative_to(view.workspace)):
        return here
    folder = str(view.workspace or WORKSPACE)
    if not covers(places, folder):
        sandbox.put([Node(folder, "dir", 0o755)])
    return folder
