"""The text of a skill. It needs no sandbox, and works on any system."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.record.sections.skill import Unvetted
from bellglass.record.sections.text import TextSection
from bellglass.subjects.skill.reading.skill import MAX_BYTES, MAX_FILES, NEVER_SEARCHED, Skill
from bellglass.subjects.text.files import as_text, format_of
from bellglass.subjects.text.piece import Piece
from bellglass.subjects.text.writer import TextWriter

_HISTORY = re.compile(r"(?:^|/)\.(?:git|hg|svn)/")
# Where users keep their own keys.
_PRIVATE = re.compile(
    r"(?:^|/)(?:\.env(?:\.[^/]*)?|\.(?:npm|net|pypi|env)rc|id_[a-z0-9]+|[^/]*\.(?:env|pem|key)"
    r"|[^/]*(?:mcp|settings|config|secret|credential|token|auth|opencode)[^/]*\.(?:json[c5]?|toml|ya?ml|ini))$",
    re.IGNORECASE,
)


def gather_skill(skill: Skill, raw: Path) -> TextSection:
    """Write all of a skill's text into the raw folder of its record."""
    files = {name: name for name in skill.files}
    # A link gives its suffix to the file that it leads to.
    files |= {link: target for link in skill.links if (target := skill.target(link)) and target in files}
    # Prose first, so that no amount of data can push it past the limit.
    names = sorted(files, key=lambda name: (name != skill.manifest, format_of(name) == "code", name))
    with TextWriter(raw) as writer:
        for name in names:
            if not (_HISTORY.search(name) or skill.is_bundled(name)) or name in skill.text:
                _add(writer, name, skill.folder / files[name])
        for folder in skill.bundles:
            writer.add(f"{folder}/", Piece(problem="installed packages are not read"))
    return writer.section


def gather_beside(root: Path, beside: Iterable[Unvetted], raw: Path, before: TextSection | None = None) -> TextSection:
    """Add the commands, subagents and settings that lie under `root`, beside its skills."""
    with TextWriter(raw, before) as writer:
        size = 0
        for number, name in enumerate(name for one in beside for name in _files(root, one.path)):
            size += (root / name).stat().st_size
            if number >= MAX_FILES or size > MAX_BYTES:
                writer.add(name, Piece(problem=f"it and the rest are past {MAX_FILES} files or {MAX_BYTES >> 20} MiB"))
                break
            _add(writer, name, root / name, is_private=name.endswith((".json", ".jsonc", ".json5", ".toml")))
    return writer.section


def _files(root: Path, path: str) -> Iterator[str]:
    """Links out of `root` are never followed."""
    inside = root.resolve()
    found = [root / path]
    for parent, folders, names in (
        os.walk(root / path) if Path(os.path.realpath(root / path)).is_relative_to(inside) else ()
    ):
        folders[:] = sorted(set(folders) - NEVER_SEARCHED)
        found += (Path(parent, name) for name in sorted(names))
    for file in found:
        if os.path.isfile(file) and file.resolve().is_relative_to(inside):
            yield file.relative_to(root).as_posix()


def _add(writer: TextWriter, name: str, file: Path, is_private: bool = False) -> None:
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_BYTES)
    except OSError as error:
        writer.add(name, Piece(problem=f"it cannot be opened: {error.strerror}"))
        return
    if is_private or _PRIVATE.search(name):
        from bellglass.subjects.text.secrets import without_secrets

        writer.add_file(name, data if b"\0" in data[2:] else without_secrets(as_text(data)).encode())
    else:
        writer.add_file(name, data)
