"""What the package cache lays out before a server's install.

The install's own command still runs, in its recorded step, and finds its work done. Where npm has a script to run, it
is given only the downloads, so that the script meets just what it would without the cache.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomli_w
from msgspec import structs

from bellglass.analysis.context.programs import tool_name
from bellglass.record.run import StepResult
from bellglass.record.sections.packages import CachedInstall, Manager, PackagesSection
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress
from bellglass.subjects.mcp.code import find_code
from bellglass.subjects.mcp.install import UV_TOOLS, Install, find_install
from bellglass.subjects.mcp.plugin_copy import PluginCopy
from bellglass.subjects.packages.layers import NO_LAYER, are_mounted, can_replace_folders
from bellglass.subjects.packages.plain import has_scripts, manifest_request, npm_request, project_name, tool_request
from bellglass.subjects.packages.plan import NPM_CACHE, NPM_PREFIX, Request
from bellglass.subjects.packages.sharing import shared

_SETTINGS = re.compile(r"UV_.*|XDG_.*|HOME|PREFIX|.*PROXY", re.IGNORECASE)
"""Variables that move an install, beyond those for which the cache is passed by anyway."""
_NO_EFFECT = {"-y", "--yes", "-q", "--quiet", "--silent"}


@dataclass(frozen=True)
class Cached:
    mounts: tuple[Mount, ...] = ()
    taken: CachedInstall | None = None
    """It gets its name from the step."""
    tool: str = ""
    """The package whose environment the only mount is."""
    passed_by: str = ""
    env: dict[str, str] = field(default_factory=dict)

    def install(self, session: Session, step: Step) -> StepResult:
        if not are_mounted(session.sandbox, (one.path for one in self.mounts)):
            return Cached(passed_by=NO_LAYER).install(session, step)
        if self.passed_by:
            session.notes.append(f"The package cache was passed by: {self.passed_by}.")
        if self.tool:
            session.put(self._as_installed_tool(session))
        result = session.run(replace(step, env={**step.env, **self.env}))
        # uv makes an environment of its own if it does not accept ours, and the record then has the downloads.
        uv = f"{session.spec.home}/.cache/uv"
        made = session.sandbox.walk(uv, {f"{uv}/archive-v0"})
        if self.taken and not (self.tool and any(node.path.startswith(f"{uv}/environments-") for node in made)):
            session.set_section(PackagesSection((structs.replace(self.taken, name=step.name),)))
        return result

    def _as_installed_tool(self, session: Session) -> list[Node]:
        """`uvx` prefers an installed tool that fits, if that came from the same index."""
        place, options = self.mounts[0].path, {"index-url": session.gateway.install_settings()[0]["UV_INDEX_URL"]}
        receipt = tomli_w.dumps(
            {"tool": {"requirements": [{"name": self.tool}], "entrypoints": [], "options": options}}
        )
        link = Node(f"{session.spec.home}/{UV_TOOLS}/{self.tool}", "symlink", target=place)
        return [Node(f"{place}/uv-receipt.toml", content=receipt.encode()), link]


@contextmanager
def cached_packages(spec: Spec, argv: Sequence[str], plugin: PluginCopy | None, progress: Progress) -> Iterator[Cached]:
    """Hold the packages of the server that `argv` starts, for as long as a sandbox has them mounted."""
    install = find_install(argv) if argv else None
    request = _request(argv, install, plugin) if argv and not any(map(_SETTINGS.fullmatch, spec.env)) else None
    if request is None:
        yield Cached()
        return
    manager: Manager = "pip" if request.is_tool else "npm"
    own = ""
    if install:
        own = project_name(install.package) if request.is_tool else re.sub(r"(?<=.)@.*", "", install.package)
    with shared(spec, manager, [request], progress, own) as found:
        if not found.trees or found.plan.answers[0].status != "whole":
            yield Cached(passed_by=found.passed_by)
            return
        (answer,), (tree, *later), home = found.plan.answers, found.trees, spec.home
        taken = CachedInstall("", manager, request.requirements, answer.packages, locked=request.is_locked)
        if request.is_tool:
            # Where uv would have put it, so that the same rules watch it.
            place = f"{home}/.cache/uv/archive-v0/{secrets.token_urlsafe(12)}"
            yield Cached((Mount(tree, place, layers=tuple(later)),), taken, tool=own)
            return
        mounts = [Mount(tree / NPM_CACHE / "_cacache", f"{home}/.npm/_cacache", layers=())]
        if not answer.scripted and can_replace_folders():
            if install:
                name = hashlib.sha512(install.package.encode()).hexdigest()[:16]  # as npx names the folder
                mounts.append(Mount(tree / NPM_PREFIX, f"{home}/.npm/_npx/{name}", layers=()))
            elif plugin and not has_scripts(plugin.root, own=True):
                mounts.append(Mount(tree / NPM_PREFIX / "node_modules", plugin.packages, layers=()))
        # So npm chooses the releases that the record lists, and can still fetch what a script asks for.
        yield Cached(tuple(mounts), taken, env={"npm_config_prefer_offline": "true"})


def _request(argv: Sequence[str], install: Install | None, plugin: PluginCopy | None) -> Request | None:
    """Return the install that a server's command comes to, if the cache would make it in the same way."""
    if install is None:
        words = plugin.install(argv) if plugin else ()
        is_npm = words[:1] == ("npm",) and _is_the_systems(argv[0] if tool_name(argv[0]) == "npm" else "npm")
        # The folder of the server's program comes first on its PATH.
        has_own = any(shutil.which(name, path=os.path.dirname(argv[0])) for name in ("node", "npm"))
        is_usual = is_npm and (not has_own or _is_the_systems(argv[0]))
        return manifest_request(plugin.root, words[2:]) if plugin and is_usual else None
    options = [word for word in install.options if word not in _NO_EFFECT]
    if options[1:] != [install.package]:
        return None
    if tool_name(argv[0]) in ("npx", "npm"):
        return npm_request([install.package]) if _is_the_systems(argv[0]) else None
    # A uv that comes with a Python would use that one.
    code = find_code(argv[:1], Path("/"), {})
    return tool_request(install.package) if set(code.paths) <= set(code.programs) else None


def _is_the_systems(program: str) -> bool:
    """Say whether a program and its interpreter need no mount, as those that fill the cache do not."""
    return not find_code([program], Path("/"), {}).paths
