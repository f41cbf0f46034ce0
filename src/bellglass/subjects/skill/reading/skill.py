"""A skill as the Agent Skills specification defines it, and as people really save it."""

import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bellglass.errors import BellglassError
from bellglass.subjects.skill.hooks.hook import Hook
from bellglass.subjects.skill.reading.plugin import Around
from bellglass.subjects.sources.limits import MAX_BYTES, MAX_DEPTH, MAX_FILES
from bellglass.textfile import read_text

MANIFEST = "SKILL.md"
MAX_DOCUMENT_BYTES = 2 << 20
MAX_FRONTMATTER = 64 << 10
MAX_VENDORED = 40
"""A folder of installed packages with more files than this is named, and not run file by file."""

_JUNCTION = 0xA0000003
"""On Windows, a link that passes for a folder."""
_VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})
NEVER_SEARCHED = _VERSION_CONTROL | {"__MACOSX", "node_modules"}
_VENDORED = re.compile(r"(?:.*?/)??(?:node_modules|site-packages|\.?venv)(?=/)", re.DOTALL)
_FRONTMATTER = re.compile(r"\s*---+[ \t]*\n(.*?)^[ \t]*(?:---+|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}


@dataclass(frozen=True)
class Skill:
    """Another part of a plugin is read into one too: its folder is then the root, and its files only its own."""

    name: str
    """Always safe as the name of a folder."""
    folder: Path
    manifest: str
    """`SKILL.md` as this skill spells it, or the file of a command or subagent. Empty for a part that is only code."""
    text: str
    """The whole manifest, decoded, with Unix line endings."""
    files: tuple[str, ...]
    """Its regular files, as sorted paths within the folder."""
    links: dict[str, str]
    """Its symbolic links and what they point to. They are never followed on the host."""
    warnings: tuple[str, ...]
    """Where it departs from the specification."""
    bundles: dict[str, int]
    """Its large folders of installed packages, and how many files each holds."""
    plugin: Around | None = None
    part: str = ""
    """What it is to its plugin, unless it is a skill."""
    hooks: tuple[Hook, ...] = ()
    """Those that are not in a frontmatter."""
    aside: tuple[str, ...] = ()
    """Files of a plugin that nothing leads an agent to. They are read, and not run."""

    @property
    def declared_in(self) -> tuple[str, ...]:
        """The files of its folder that hold its manifest and its hooks."""
        names = dict.fromkeys((self.manifest, *(hook.file for hook in self.hooks)))
        return tuple(name for name in names if self.target(name) is not None and (self.folder / name).is_file())

    def is_bundled(self, name: str) -> bool:
        return vendor_folder(name) in self.bundles

    def target(self, link: str) -> str | None:
        """Return the path within the skill that a link leads to, or nothing if it leads out."""
        real, root = Path(os.path.realpath(self.folder / link)), self.folder.resolve()
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else None

    def is_shipped(self, path: str) -> bool:
        """Say whether a path from its folder stays within the skill or its plugin, and so comes into the sandbox."""
        if self.plugin and self.plugin.files is not None:
            return self.target(path) in self.plugin.files
        root = self.plugin.root if self.plugin else self.folder
        return Path(os.path.realpath(self.folder / path)).is_relative_to(root.resolve())


@contextmanager
def readable() -> Iterator[None]:
    """Report a file that cannot be read as bad input."""
    try:
        yield
    except OSError as error:
        raise BellglassError(f"Cannot read {error.filename}: {error.strerror}", "Check its permissions") from None


def vendor_folder(name: str) -> str:
    """Return the outermost folder of installed packages that holds a file, if there is one."""
    found = _VENDORED.match(name)
    return found[0] if found else ""


def manifest_name(folder: Path) -> str | None:
    """Return the folder's `SKILL.md`, in whatever letter case it has."""
    try:
        names = [name for name in os.listdir(folder) if name.lower() == MANIFEST.lower()]
    except OSError:
        return None
    return MANIFEST if MANIFEST in names else min(names, default=None)


@readable()
def load_skill(folder: Path) -> Skill:
    """Read a skill. What an agent would still load is a warning, not an error."""
    manifest = manifest_name(folder)
    if manifest is None:
        cause = f"holds no {MANIFEST}" if folder.exists() else "does not exist"
        raise BellglassError(f"{folder} {cause}", "Name the skill's own folder")
    files, links, warnings = list_files(folder)
    path = folder / manifest
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise BellglassError(f"{path} is not a regular file inside the skill", "Put the file itself there")
    text = read_document(path)
    if not text.strip():
        raise BellglassError(f"{path} is empty", "Give it a name, a description and instructions")
    if manifest != MANIFEST:
        warnings.append(f"{manifest} should be named {MANIFEST}: some agents will not find it")
    fields, _, problems = parse_frontmatter(text)
    own_name = Path(os.path.abspath(folder)).name
    warnings += problems or _departures(fields, own_name)
    name = as_folder_name(_text(fields, "name")) or as_folder_name(own_name) or "skill"
    return Skill(name, folder, manifest, text, files, links, tuple(warnings), bundles_in(files))


def bundles_in(files: Iterable[str]) -> dict[str, int]:
    vendored = Counter(filter(None, map(vendor_folder, files)))
    return {place: count for place, count in vendored.items() if count > MAX_VENDORED}


def read_document(path: Path) -> str:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        cause = f"{path} is over {MAX_DOCUMENT_BYTES >> 20} MiB, too large for instructions"
        raise BellglassError(cause, "Move data out of it")
    return read_text(path)


def parse_frontmatter(text: str) -> tuple[dict[str, Any], int, list[str]]:
    """Return the fields, the number of lines that they take up, and what is wrong with their form."""
    import yaml

    from bellglass.subjects.yaml_text import parse_yaml

    match = _FRONTMATTER.match(text[:MAX_FRONTMATTER])
    if not match:
        return {}, 0, [f"{MANIFEST} does not start with frontmatter between two `---` lines"]
    lines = match[0].count("\n") + 1
    try:
        fields = parse_yaml(match[1], typed=False)
    except yaml.YAMLError:
        fields = None
    if isinstance(fields, dict):
        return fields, lines, []
    pairs = re.findall(r"^[ \t]*([\w-]+)[ \t]*:(.*)$", match[1], re.MULTILINE)
    loose = {key: value.strip().strip("\"'") for key, value in reversed(pairs)}
    return loose, lines, ["the frontmatter is not valid YAML, so it was read line by line: quote values that hold `: `"]


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return value.strip() if isinstance(value, str) else ""


def as_folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).encode()[:128].decode(errors="ignore").strip("-.")


def _departures(fields: dict[str, Any], folder_name: str) -> list[str]:
    found = [f"the frontmatter has no `{key}`" for key in ("name", "description") if not _text(fields, key)]
    found += [f"`{key}` is over {most} characters" for key, most in _LONGEST.items() if len(_text(fields, key)) > most]
    if name := unicodedata.normalize("NFKC", _text(fields, "name")):
        if name != name.lower() or not all(part.isalnum() for part in name.split("-")):
            found.append("`name` should be lower-case letters and digits, joined by single hyphens")
        elif name != unicodedata.normalize("NFKC", folder_name):
            found.append(f"`name` is {name[:64]}, but the folder is {folder_name}")
    return found


def list_files(folder: Path) -> tuple[tuple[str, ...], dict[str, str], list[str]]:
    files: list[str] = []
    links: dict[str, str] = {}
    warnings: list[str] = []
    size = entries = 0
    waiting = [""]
    while waiting:
        parent = waiting.pop()
        for name in sorted(os.listdir(folder / parent)):
            path, info = parent + name, (folder / parent / name).lstat()
            # A clone's history can hide a script, but is no part of the skill's size.
            counted = _VERSION_CONTROL.isdisjoint(path.split("/"))
            entries += counted
            is_junction = getattr(info, "st_reparse_tag", 0) == _JUNCTION
            if stat.S_ISDIR(info.st_mode) and not is_junction:
                waiting.append(path + "/")
            elif stat.S_ISREG(info.st_mode):
                files.append(path)
                size += info.st_size * counted
            elif stat.S_ISLNK(info.st_mode) or is_junction:
                links[path] = os.readlink(folder / path)
            else:
                warnings.append(f"{path} is not a regular file, and was left out")
            if entries > MAX_FILES or size > MAX_BYTES or path.count("/") > MAX_DEPTH:
                raise BellglassError(
                    f"{folder} is too large: a skill may hold {MAX_FILES} files and {MAX_BYTES >> 20} MiB, "
                    f"{MAX_DEPTH} folders deep",
                    "Remove what the skill does not need, such as installed packages",
                )
    return tuple(sorted(files)), links, warnings
