"""A sweep's matrix as jobs, each named by the hash of all that decides its result."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from bellglass.agents.registry import preset_named
from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.record.record import sha256
from bellglass.runner.files import host_tree
from bellglass.spec.mcp.config import Server, load_servers
from bellglass.spec.mcp.secrets import with_decoys
from bellglass.spec.rule import Severity
from bellglass.spec.script import load_script
from bellglass.spec.skills.skill import find_skills
from bellglass.spec.spec import Spec
from bellglass.spec.strict import suggest
from bellglass.spec.sweep import Sweep
from bellglass.spec.validation import validate

Kind = Literal["skill", "server", "task"]


class Job(msgspec.Struct, frozen=True):
    """All that a worker needs. It holds no secret, so it may go into a task graph or a log."""

    key: str
    kind: Kind
    name: str
    source: str
    spec: Spec
    repeat: int
    fail_on: Severity
    provider: str = ""
    server: dict[str, Any] = {}
    """An MCP config's entry, with its secrets replaced."""
    limits: dict[str, Any] = {}
    """The limits that the user gave, which an encoded `spec` does not tell from defaults."""

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w-]", "_", self.name, flags=re.ASCII)[:60] + f"-{self.key}"


def plan_jobs(sweep: Sweep) -> list[Job]:
    """Return the jobs, or raise for a fault in the sweep itself. A fault in one subject is left for its own run."""
    validate(sweep.run)
    variants = [(spec, _provider(spec)) for spec in sweep.variants()]
    used = {provider for _, provider in variants if provider}
    for host in sweep.providers.keys() - used:
        fix = suggest(host, used) if used else "Remove it"
        raise BellglassError(f"`providers` names {host}, which no model of the sweep is served by", fix)
    digest = cache(_digest)
    jobs = []
    for kind, name, source, server in _subjects(sweep):
        content = _server_digest(server) if server else digest(source)
        entry = _harmless_entry(server) if server else {}
        for spec, provider in [(sweep.run, "")] if server else variants:
            limits = spec.limits.given()
            settings = msgspec.to_builtins(spec) | {key: digest(path) for key, path in host_files(spec).items()}
            for repeat in range(1, sweep.repeat + 1):
                key = hashlib.sha256(codec.canonical([kind, content, settings, limits, repeat])).hexdigest()[:16]
                jobs.append(Job(key, kind, name, source, spec, repeat, sweep.fail_on, provider, entry, limits))
    return jobs


def host_files(spec: Spec) -> dict[str, str]:
    """Return the files and folders that a spec has copied in or read, by the key that names each."""
    kind, _, path = (spec.model or "").partition(":")
    named = {"workspace": spec.workspace, "enforce": spec.enforce, "model": kind in ("script", "replay") and path}
    return {key: value for key, value in named.items() if isinstance(value, str) and value}


def _provider(spec: Spec) -> str:
    if spec.agent in (None, "oracle") or not spec.model:
        return ""
    preset = preset_named(str(spec.agent))
    if spec.model.startswith("script:"):
        load_script(Path(host_files(spec)["model"]))
    local = "model" in host_files(spec)
    return "" if local else urlsplit(spec.base_url or preset.provider(spec.model).base_url).hostname or ""


def _subjects(sweep: Sweep) -> Iterator[tuple[Kind, str, str, Server | None]]:
    skills = (found for path in map(Path, sweep.skills) for found in ([path] if path.is_file() else find_skills(path)))
    for path in dict.fromkeys(skills):
        yield "skill", path.name, str(path), None
    for config in dict.fromkeys(sweep.servers):
        for server in load_servers(Path(config)):
            yield "server", server.name, config, server
    for task in dict.fromkeys(sweep.tasks):
        yield "task", os.path.basename(task), task, None


def _digest(source: str) -> str:
    """Hash a file, or a folder's names, contents, links and exec bits, wherever it is and whatever it is called."""
    try:
        if not os.path.isdir(source):
            return sha256(Path(source))
        entries = [
            (node.path, node.target, node.mode & 0o100, sha256(node.content) if isinstance(node.content, Path) else "")
            for node in host_tree(Path(source), "/")
        ]
    except (OSError, BellglassError):
        return f"unreadable: {source}"
    return hashlib.sha256(codec.canonical(sorted(entries))).hexdigest()


def _server_digest(server: Server) -> list[object]:
    scripts = [_digest(str(server.folder / word)) for word in server.command if os.path.isfile(server.folder / word)]
    return [server.command, server.env, server.url, server.headers, scripts]


def _harmless_entry(server: Server) -> dict[str, Any]:
    harmless, _ = with_decoys(server, seed=0)
    return {
        "command": list(harmless.command),
        "cwd": str(harmless.folder),
        "env": harmless.env,
        "url": harmless.url,
        "headers": harmless.headers,
    }
