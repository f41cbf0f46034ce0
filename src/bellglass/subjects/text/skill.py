"""The text of a skill. It needs no sandbox, and works on any system."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.record.sections.skill import Unvetted
from bellglass.record.sections.text import Format, TextSection
from bellglass.subjects.skill.reading.skill import Skill
from bellglass.subjects.text.writer import TextWriter
from bellglass.textfile import decode_text


def gather_skill(skill: Skill, raw: Path) -> TextSection:
    """Write all of a skill's text into the raw folder of its record."""
    with TextWriter(raw) as writer:
        for name in skill.files:
            _add(writer, skill.folder, name)
    return writer.section


def gather_beside(root: Path, beside: Iterable[Unvetted], raw: Path, before: TextSection | None = None) -> TextSection:
    """Add the commands, subagents and settings that lie under `root`, beside its skills."""
    with TextWriter(raw, before) as writer:
        for name in (name for one in beside for name in _files(root, one.path)):
            _add(writer, root, name)
    return writer.section


def _files(root: Path, path: str) -> Iterator[str]:
    if (root / path).is_symlink():
        return
    if (root / path).is_file():
        yield path
    for parent, _, names in os.walk(root / path):
        files = (Path(parent, name) for name in sorted(names))
        yield from (file.relative_to(root).as_posix() for file in files if file.is_file() and not file.is_symlink())


def _add(writer: TextWriter, folder: Path, name: str) -> None:
    data = (folder / name).read_bytes()
    if b"\0" not in data[:8192]:
        format: Format = "markdown" if name.lower().endswith(".md") else "plain" if name.endswith(".txt") else "code"
        writer.add(name, decode_text(data), format)
