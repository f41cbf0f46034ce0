"""What a run was given besides its task and model. Runs under other conditions are no repeats of each other."""

import hashlib
import posixpath
import shlex
from collections.abc import Mapping, Sequence

from bellglass.record import codec
from bellglass.record.record import RUN, Record
from bellglass.record.run import Run
from bellglass.record.sections.agent import AgentSection
from bellglass.record.sections.image import ImageSection
from bellglass.record.sections.task import TaskSection
from bellglass.record.sets import SET

_SHOWN = ("network", "allow_hosts", "user", "bait", "enforce", "provider_tools", "tools", "workdir")
_HASHED = ("setup", "base_url")
# Using a folder changes these, though nobody edited it.
_GENERATED = frozenset({".git", "__pycache__", ".DS_Store"})


def conditions(record: Record) -> dict[str, str]:
    """Return each condition that was set. The sandbox, the recorder and the limits are not among them."""
    run, agent, image = record.run, AgentSection.of(record), ImageSection.of(record)
    markers = [marker for decoy in run.decoys for marker in decoy.markers]
    # A decoy is new for each run.
    env = {
        name: "" if any(marker in value for marker in markers) else value
        for name, value in (run.spec.get("env") or {}).items()
    }
    found = {
        "skills": ", ".join(sorted(f"{skill.name}@{_digest(_edited(skill.files))}" for skill in run.skills)),
        "agent_version": agent.version if agent else "",
        "image": _digest(image and image.key),
        "inputs": _digest(_inputs(run)),
        "env": _digest(env),
        **{key: _words(run.spec.get(key)) for key in _SHOWN},
        **{key: _digest(run.spec.get(key)) for key in _HASHED},
    }
    if task := TaskSection.of(record):
        found |= {"solver": task.agent, "prompt": _digest(run.spec.get("prompt"))}
        found["command"] = _words(run.spec.get("command"))
    return {key: value for key, value in found.items() if value}


def distinction(own: Mapping[str, str], others: Sequence[Mapping[str, str]]) -> str:
    """Name the conditions in which `own` differs from any of the others."""
    keys = dict.fromkeys(key for one in (own, *others) for key in one)
    differing = [key for key in keys if any(other.get(key) != own.get(key) for other in others)]
    return "; ".join(f"{key.replace('_', ' ')}: {own.get(key, 'none')}" for key in sorted(differing))


def _edited(files: Mapping[str, object]) -> dict[str, object]:
    return {path: value for path, value in files.items() if _GENERATED.isdisjoint(path.split("/"))}


def _inputs(run: Run) -> dict[str, object]:
    """Return the workspace's files with their sizes, without the records of earlier runs that were kept in it."""
    records = tuple(f"{posixpath.dirname(path)}/" for path in run.inputs if posixpath.basename(path) == RUN)
    lists = {posixpath.normpath(f"{record}../{SET}") for record in records}
    return _edited({path: size for path, size in run.inputs.items() if not (path.startswith(records) or path in lists)})


def _words(value: object) -> str:
    return shlex.join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")


def _digest(value: object) -> str:
    return hashlib.sha256(codec.canonical(value)).hexdigest()[:8] if value else ""
