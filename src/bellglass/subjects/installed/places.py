"""The files and folders of a machine that the catalogue's places stand for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from wcmatch import glob

from bellglass.catalogue.lists import installed_places, shared_list
from bellglass.record.store import RUNS_FOLDER
from bellglass.subjects.installed.machine import Machine

_START = re.compile(r"(?:\$\{(?P<variable>\w+)(?::-(?P<default>.+))?\}|\$(?P<folder>[\w-]+)|~|)(?:/(?P<rest>.*))?")
_NOT_ITS_OWN = ("node_modules", "site-packages", RUNS_FOLDER.name)
_SCOPES = ("managed", "user", "project")


@dataclass(frozen=True)
class Place:
    path: Path
    kind: str
    scope: str
    root: Path
    """The home, project or other folder that it lies in."""
    format: str
    agents: tuple[str, ...]


def find_places(machine: Machine) -> list[Place]:
    """Return each place that exists once, with all the agents that read it."""
    found: dict[tuple[str, str], Place] = {}
    inner = _inner_folders(machine)
    for scope in _SCOPES:
        for agent, table in installed_places()["agents"].items():
            for kind, patterns in table.get(scope, {}).items():
                for root, path in (match for one in patterns for match in _matches(machine, scope, kind, one, inner)):
                    place = Place(path, kind, scope, root, table["format"], ())
                    place = found.setdefault(key := (kind, os.path.realpath(path)), place)
                    found[key] = replace(place, agents=tuple(dict.fromkeys((*place.agents, agent))))
    return list(found.values())


def _matches(machine: Machine, scope: str, kind: str, pattern: str, inner: list[Path]) -> Iterator[tuple[Path, Path]]:
    if scope == "project":
        bases = _project_folders(machine, up_to_home=kind == "instructions")
        bases += inner if kind in ("instructions", "skills") else ()
    else:
        start, _, pattern = pattern.partition("/")
        bases = _folders(machine, start)
    for base in bases:
        if scope != "project" and base.is_relative_to(machine.home):
            root = machine.home
        elif scope == "project" and base.is_relative_to(machine.project):
            root = machine.project
        else:
            root = base if pattern else base.parent
        if not pattern or (os.path.isdir(base) and not os.access(base, os.R_OK | os.X_OK)):
            yield from [(root, base)] * os.path.lexists(base)
        elif os.path.isdir(base):
            names = glob.glob(pattern, root_dir=base, flags=glob.BRACE | glob.CASE)
            yield from ((root, base / name) for name in sorted(names))


def _project_folders(machine: Machine, *, up_to_home: bool) -> list[Path]:
    """Agents look in each folder up to the repository's top, and for instructions further still."""
    folders = [machine.project, *machine.project.parents]
    top = next((folder for folder in folders if os.path.lexists(folder / ".git")), machine.project)
    return [one for one in folders if one.is_relative_to(top) or (up_to_home and one.is_relative_to(machine.home))]


def _inner_folders(machine: Machine) -> list[Path]:
    """Agents load a subfolder's instructions and skills once they work there. Only a repository is searched so."""
    if not any(
        os.path.lexists(one / ".git") for one in _project_folders(machine, up_to_home=False) if one != machine.home
    ):
        return []
    marks = {*shared_list("instruction-files"), *shared_list("agent-folders"), *shared_list("editor-folders")}
    found = []
    for parent, folders, files in os.walk(machine.project):
        if parent != str(machine.project) and not marks.isdisjoint((*folders, *files)):
            found.append(Path(parent))
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_ITS_OWN)
    return found


def _folders(machine: Machine, written: str) -> list[Path]:
    found = _START.fullmatch(written)
    assert found, written
    if found["folder"]:
        bases = [base for one in installed_places()["folders"][found["folder"]] for base in _folders(machine, one)]
    elif found["variable"] and (value := machine.variables.get(found["variable"])):
        bases = [Path(os.path.abspath(os.path.expanduser(value)))]
    elif found["variable"]:
        bases = _folders(machine, found["default"]) if found["default"] else []
    elif written.startswith("~"):
        bases = [machine.home]
    else:
        bases = [machine.system] if machine.system else []
    return [base / (found["rest"] or "") for base in bases]
