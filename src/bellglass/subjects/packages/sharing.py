"""Answering a subject's installs from the cache, and filling it when it has no answer."""

import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.gateway.package_proxy.registries import Registry, host_registries
from bellglass.record.sections.packages import Manager
from bellglass.runner.environment import SYSTEM_PATH
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress
from bellglass.subjects.packages import settings
from bellglass.subjects.packages.downloads import SHARE_OF_DISK
from bellglass.subjects.packages.plan import Plan, Request
from bellglass.subjects.packages.store import Store, key_of
from bellglass.version import __version__

_FORMAT = 1
_PROGRAMS: dict[Manager, tuple[str, ...]] = {"pip": ("python3",), "npm": ("node", "npm")}
_VARIABLES = ("PATH", "PYTHON", "PIP_", "NODE_", "NPM_CONFIG_")


@dataclass(frozen=True)
class Shared:
    plan: Plan = field(default_factory=Plan)
    trees: tuple[Path, ...] = ()
    """Those of the plan's entries."""
    passed_by: str = ""
    """Why the cache could not be used, although it was meant to be."""


@contextmanager
def shared(
    spec: Spec, manager: Manager, requests: Sequence[Request], progress: Progress, own: str = ""
) -> Iterator[Shared]:
    """Give what the cache has for some installs. It stays there until the block ends.

    `own` names the package under vet. It is given only as its registry lists it now.
    """
    most, _ = settings.most_bytes(), settings.fresh_seconds()  # A bad value is an error, and no cause to pass by.
    with ExitStack() as stack:
        found = Shared()
        if requests and most and _is_usual(spec, manager):
            try:
                found = _find(stack, spec, manager, requests, progress, own)
            except BellglassError as error:
                found = Shared(passed_by=error.cause)
            except (OSError, ValueError) as error:
                found = Shared(passed_by=getattr(error, "strerror", None) or str(error))
        yield found


def _find(
    stack: ExitStack, spec: Spec, manager: Manager, requests: Sequence[Request], progress: Progress, own: str
) -> Shared:
    store = stack.enter_context(closing(Store()))
    registries = [one for one in host_registries() if one.client == manager]
    asked = [(one.setting, one.url, one.authorization) for one in registries]
    key = series = key_of(__version__, _FORMAT, manager, requests, asked, _system(manager), spec.limits.disk_mb)
    if own:
        from bellglass.subjects.packages.listing import current_listing

        if not (listing := current_listing(own, registries)):
            return Shared()
        key = key_of(series, listing)
    with store.alone(key):
        plan = store.plan(key, settings.fresh_seconds())
        if plan is None or not all(map(store.hold, plan.entries)):
            progress(f"filling the package cache with {manager}")
            stack.callback(_trim, store, settings.most_bytes())
            store.release()
            plan = _make(store, spec, manager, requests, registries, series)
            if plan.lasts:
                store.keep_plan(key, plan)
    # A page without hashes stays the same when a file is replaced.
    digests = [one.digest for answer in plan.answers for one in answer.packages if one.name == own]
    if own and not (digests and all(digest.removeprefix("sha256:").encode() in listing for digest in digests)):
        return Shared()
    return Shared(plan, tuple(map(store.tree, plan.entries)))


def _is_usual(spec: Spec, manager: Manager) -> bool:
    """Say whether the subject's sandbox would install with the host's programs and settings, as the cache does."""
    tools = os.pathsep.join(path for folder in spec.tools for path in (folder, f"{folder}/bin"))
    has_own = any(shutil.which(name, path=tools) for name in _PROGRAMS[manager])
    is_set = any(name.upper().startswith(_VARIABLES) for name in spec.env)
    is_open = spec.policy.network != "none" and not spec.enforce
    return spec.sandbox == "namespace" and is_open and not (spec.image or has_own or is_set)


def _system(manager: Manager) -> str:
    """Return what differs once the manager, or a package that the system has for it, has been changed."""
    paths = [shutil.which(name, path=SYSTEM_PATH) or "/" for name in _PROGRAMS[manager]]
    for prefix in ("/usr", "/usr/local") if manager == "pip" else ():
        paths += sorted(glob.glob(f"{prefix}/lib*/python3*/*-packages/*-info"))
    return key_of(os.uname().machine, [(path, (one := os.stat(path)).st_size, one.st_mtime_ns) for path in paths])


def _make(
    store: Store, spec: Spec, manager: Manager, requests: Sequence[Request], found: list[Registry], key: str
) -> Plan:
    from bellglass.subjects.packages.builder import open_builder
    from bellglass.subjects.packages.node_modules import plan_modules
    from bellglass.subjects.packages.wheels import WheelPlanner, uv_mount

    if manager == "npm":
        with open_builder(store.folder, spec, found) as builder:
            return plan_modules(builder, store, requests, key)
    with open_builder(store.folder, spec, found, uv_mount()) as builder:
        return WheelPlanner(builder, store, spec.limits.disk_mb * SHARE_OF_DISK, requests[0].is_tool).plan(requests)


def _trim(store: Store, most: int) -> None:
    with suppress(OSError):
        store.release()
        store.trim(most)
