"""Skills, and the files that an agent is given as text: commands, subagents and instructions."""

import os
import posixpath
from pathlib import Path, PurePosixPath
from typing import Literal

from bellglass.subjects.plugin.formats.components.hooks import read_hooks
from bellglass.subjects.plugin.formats.components.servers import read_config, read_frontmatter
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import PromptPart, SkillPart
from bellglass.subjects.skill.reading.skill import manifest_name

Kind = Literal["command", "subagent", "instructions"]
_PROSE = (".md", ".mdc", ".markdown", ".txt")
_TOML_PROMPTS = ("prompt", "developer_instructions")


def read_skill(reader: Reader, folder: str) -> None:
    reader.parts.append(SkillPart(folder))
    manifest = posixpath.normpath(f"{folder}/{manifest_name(reader.root / folder)}")
    if not (reader.root / manifest).is_symlink():  # The skill's own record says where a link leads.
        read_frontmatter(reader, manifest)


def read_skills(reader: Reader, path: str) -> None:
    """Read a skill, or a folder of them at any depth."""
    seen = set()
    waiting = [path]
    while waiting:
        folder = waiting.pop()
        real = Path(os.path.realpath(reader.root / folder))
        if real in seen or not os.path.lexists(reader.root / folder):
            continue
        seen.add(real)
        # Installing copies in what a plugin links to elsewhere in its marketplace.
        if not (reader.shared and real.is_relative_to(reader.shared.resolve())) and not reader.inside(folder):
            continue
        if manifest_name(real):
            read_skill(reader, folder)
        elif os.path.isdir(real):
            waiting += (posixpath.normpath(f"{folder}/{name}") for name in reversed(reader.names(folder)))
        elif folder == path and real.name.lower() == "skill.md":
            waiting.append(posixpath.dirname(folder) or ".")


def read_prompts(reader: Reader, kind: Kind, path: str, suffixes: tuple[str, ...] = _PROSE, name: str = "") -> None:
    """Read one file, or those of a folder, which are named as `git/commit.md` is `git:commit`."""
    for named, real in reader.files(path):
        file = PurePosixPath(named)
        within = [parent for parent in file.parents if parent.is_relative_to(path)]
        if kind == "command" and (skill := next((one for one in within if manifest_name(reader.root / one)), None)):
            read_skills(reader, str(skill))
        elif not within or file.suffix.lower() in suffixes:
            short = (file.relative_to(path) if within else PurePosixPath(file.name)).with_suffix("")
            called = name or (real if kind == "instructions" else ":".join(short.parts))
            if file.suffix.lower() == ".toml":
                _read_toml(reader, kind, called, real)
            else:
                reader.parts.append(PromptPart(kind, called, real))
                read_frontmatter(reader, real)


def read_inline(reader: Reader, kind: Kind, name: str, node: Node) -> None:
    if node.text.strip():
        reader.parts.append(PromptPart(kind, name, node.file, node.line, node.text))
    elif node and not node.text:
        reader.unknown(node)


def _read_toml(reader: Reader, kind: Kind, name: str, file: str) -> None:
    """Gemini's commands and Codex's subagents. The model is shown the description too."""
    table = reader.table(file)
    if prompt := next((table[key] for key in _TOML_PROMPTS if table[key].text), None):
        text = f"{prompt.text}\n\n{table['description'].text}".rstrip()
        reader.parts.append(PromptPart(kind, name, file, prompt.line, text))
    elif table:
        reader.parts.append(PromptPart(kind, name, file))
    read_config(reader, table)
    read_hooks(reader, table["hooks"])
