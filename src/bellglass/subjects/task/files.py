"""Where a task's image has put its skills and inputs."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.analysis.detectors.task.instruction import named_paths
from bellglass.record.record import sha256
from bellglass.record.run import SkillPlace
from bellglass.record.sections.task import LOGS, SOLUTION, TESTS
from bellglass.sandbox.protocol import Sandbox
from bellglass.subjects.skill.reading.skill import load_skill
from bellglass.subjects.task.definition import Task

MOST_INPUTS = 20_000
_NOT_INPUTS = ("/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr", LOGS, TESTS, SOLUTION)
_UNSEARCHED = frozenset({"usr", "var", "lib", "node_modules", "site-packages", ".cache", ".git"})
_DEEPEST_SKILL = 6


def declared_skills(task: Task, root: Path) -> list[Path]:
    """Return the skills in the image's `skills_dir` that the task's own folder does not have as well."""
    if not (declared := task.config.environment.skills_dir):
        return []
    names = {skill.name for skill in task.skills}
    found = sorted(file.parent for file in (root / declared.lstrip("/")).glob("*/SKILL.md"))
    # An image's absolute links mean the host's files here.
    return [skill for skill in found if skill.name not in names and skill.resolve().is_relative_to(root.resolve())]


def skills_in_image(given: Iterable[Path], root: Path) -> Iterator[SkillPlace]:
    """Find the copies that a Dockerfile made of a task's skills, one for each agent, so that using any counts."""
    skills = {folder.name: load_skill(folder) for folder in given}
    hashes = {key: {name: sha256(skill.folder / name) for name in skill.files} for key, skill in skills.items()}
    for parent, folders, names in os.walk(root) if skills else ():
        path = Path("/", os.path.relpath(parent, root))
        if (skill := skills.get(path.name)) and skill.manifest in names:
            yield SkillPlace(skill.name, str(path), str(skill.folder), hashes[path.name])
        folders[:] = sorted(set(folders) - _UNSEARCHED) if len(path.parts) <= _DEEPEST_SKILL else []


def task_inputs(sandbox: Sandbox, workdir: str, instruction: str) -> tuple[str, ...]:
    """Return the files under the paths that an instruction names, and the working folder's, bar hidden ones."""
    roots = [root for root in (workdir, *named_paths(instruction)) if root != "/"]
    found = set()
    for root in roots:
        if not any(f"{root}/".startswith(f"{folder}/") for folder in _NOT_INPUTS):
            files = (node.path for node in sandbox.walk(root) if node.kind == "file")
            found |= {path for path in files if path == root or "/." not in f"/{posixpath.relpath(path, root)}"}
    return tuple(sorted(found)[:MOST_INPUTS])
