"""A sweep's matrix as jobs, each named by the hash of all that decides its result."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from bellglass.agents.registry import preset_named
from bellglass.errors import BellglassError
from bellglass.models.providers import choose_endpoint
from bellglass.record import codec
from bellglass.record.finding import Severity
from bellglass.record.sections.skill import Unvetted
from bellglass.spec.script import load_script
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate
from bellglass.subjects.mcp.settings.code import find_code
from bellglass.subjects.mcp.settings.config import load_servers
from bellglass.subjects.mcp.settings.own_words import OwnWords
from bellglass.subjects.mcp.settings.secrets import with_decoys
from bellglass.subjects.skill.reading.skill import MANIFEST, find_skills
from bellglass.subjects.skill.reading.unvetted import beside_skills
from bellglass.sweep.identity import Digests, own_version
from bellglass.sweep.matrix import Sweep
from bellglass.tomlfile import suggest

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
    keep: tuple[str, ...] = ()
    limits: dict[str, Any] = {}
    """The limits that the user gave, which an encoded `spec` does not tell from defaults."""
    found_in: str = ""
    """The path in the sweep file under which a skill was found."""
    unvetted: tuple[Unvetted, ...] = ()
    """What an agent would load beside the skills of `source`. A job that has any only records that."""

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w-]", "_", self.name, flags=re.ASCII)[:60] + f"-{self.key}"


def plan_jobs(sweep: Sweep, out: Path | None = None) -> list[Job]:
    """Return the jobs, or raise for a fault in the sweep itself. A fault in one subject is left for its own run."""
    validate(sweep.run)
    variants = [(spec, _model_url(spec)) for spec in sweep.variants()]
    used = {_host(url) for _, url in variants if url}
    for host in sweep.providers.keys() - used:
        fix = suggest(host, used) if used else "Remove it"
        raise BellglassError(f"`providers` names {host}, which no model of the sweep is served by", fix)
    digests = Digests(out)
    limits = sweep.run.limits.given()
    shared = [own_version(), limits, [*map(digests.mounted, sweep.run.tools)], [*digests.images(sweep.run)]]
    jobs = []
    for subject, content in _subjects(sweep, digests):
        for spec, url in [(subject.spec, "")] if subject.server or subject.unvetted else variants:
            settings = msgspec.to_builtins(spec) | {key: digests.copied(path) for key, path in host_files(spec).items()}
            for repeat in range(1, (1 if subject.unvetted else sweep.repeat) + 1):
                identity = codec.canonical([subject.kind, content, settings, url, shared, repeat])
                key = hashlib.sha256(identity).hexdigest()[:16]
                jobs.append(replace(subject, key=key, spec=spec, repeat=repeat, provider=_host(url), limits=limits))
    return jobs


def host_files(spec: Spec) -> dict[str, str]:
    """Return the files and folders that a spec has copied in or read, by the key that names each."""
    kind, _, path = (spec.model or "").partition(":")
    named = {"workspace": spec.workspace, "enforce": spec.enforce, "model": kind in ("script", "replay") and path}
    return {key: value for key, value in named.items() if isinstance(value, str) and value}


def _model_url(spec: Spec) -> str:
    if spec.agent in (None, "oracle") or not spec.model:
        return ""
    preset = preset_named(str(spec.agent))
    if spec.model.startswith("script:"):
        load_script(Path(host_files(spec)["model"]))
    if "model" in host_files(spec):
        return ""
    provider, _ = preset.provider(spec.model)
    return choose_endpoint(provider, preset.dialect, spec.base_url, from_file=spec.base_url_from_file).url


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def _subjects(sweep: Sweep, digests: Digests) -> Iterator[tuple[Job, object]]:
    """Yield a job for each subject, still without its key, and what stands for the subject's content."""

    def job(kind: Kind, name: str, source: str | Path, spec: Spec = sweep.run, **more: Any) -> Job:
        return Job("", kind, name, str(source), spec, 1, sweep.fail_on, **more)

    found_in: dict[Path, Path] = {}
    for named in map(Path, dict.fromkeys(sweep.skills)):
        is_packed = named.is_file() and named.name.lower() != MANIFEST.lower()
        found = [named] if is_packed else find_skills(named)
        found_in |= {skill: named for skill in found if skill not in found_in}
        if named.is_dir() and (beside := tuple(beside_skills(named, found))):
            content: object = [str(named), msgspec.to_builtins(beside)]
            yield job("skill", f"{named.name}-not-vetted", named, unvetted=beside), content
    for skill, named in found_in.items():
        yield job("skill", skill.name, skill, found_in=str(named)), digests.copied(str(skill))
    workspace = Path(sweep.run.workspace) if sweep.run.workspace else None
    for config in dict.fromkeys(sweep.servers):
        for real in load_servers(Path(config)):
            # Not even a hash may come from a secret, since a short one could be found from it.
            server, _ = with_decoys(
                dataclasses.replace(real, env=real.env | sweep.run.env),
                seed=0,
                keep=sweep.keep,
                workspace=workspace,
                look_up=OwnWords.on_host(real, workspace).use,
            )
            code = find_code(server.command, server.folder, server.env, workspace).paths if server.command else ()
            entry = dataclasses.asdict(server) | {"folder": str(server.folder)}
            content = [entry | {"name": ""}, sweep.keep, [(path, digests.mounted(path)) for path in code]]
            yield job("server", server.name, config, replace(sweep.run, env={}), server=entry, keep=sweep.keep), content
    for task in dict.fromkeys(os.path.dirname(path) if path.endswith("/task.toml") else path for path in sweep.tasks):
        yield job("task", os.path.basename(task), task), digests.copied(task)
