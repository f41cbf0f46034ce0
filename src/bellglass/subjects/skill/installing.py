"""Putting a skill in a sandbox."""

import shutil
from collections.abc import Container, Mapping
from pathlib import Path

from msgspec.structs import replace

from bellglass.record.record import sha256
from bellglass.record.run import SkillPlace
from bellglass.runner.files import host_tree
from bellglass.runner.session import Session

SKILLS_FOLDER = ".agents/skills"
_MOST_FILE_BYTES = 256 << 10


def install_skills(session: Session) -> None:
    """Put the spec's skills where a command finds them."""
    for skill in map(Path, session.spec.skills):
        install_skill(session, skill, f"{session.spec.home}/{SKILLS_FOLDER}/{skill.resolve().name}")


def install_skill(session: Session, folder: Path, path: str) -> None:
    nodes = list(host_tree(folder, path, session.outputs))
    session.put(nodes)
    files = {node.path[len(path) + 1 :]: node.content for node in nodes if isinstance(node.content, Path)}
    keep_skill(session, SkillPlace(path.rpartition("/")[2], path, str(folder), {}), files)


def keep_skill(session: Session, place: SkillPlace, files: Mapping[str, Path], private: Container[str] = ()) -> None:
    """The record keeps each file's hash, and the small files, so that a finding can name a line."""
    for name, source in files.items():
        if source.stat().st_size <= _MOST_FILE_BYTES and ".git" not in name.split("/") and name not in private:
            copy = session.raw / "skills" / place.name / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    session.skills.append(replace(place, files={name: sha256(source) for name, source in sorted(files.items())}))
