"""The hash of each file of a subject, by its name within the subject."""

import hashlib
import os
import re
import stat
from functools import lru_cache
from pathlib import Path

from bellglass.analysis.detectors.files import git_config
from bellglass.record.record import sha256
from bellglass.record.sections.mcp import digest
from bellglass.record.sections.origin import EXECUTABLE, UNKNOWN
from bellglass.record.store import RUNS_FOLDER
from bellglass.subjects.content.folders import in_agent_folder
from bellglass.subjects.secrets.files import is_private

MOST_FILES = 50_000
MOST_BYTES = 2 << 30
_MOST_TEXT = 2 << 20
_DIGITS = 32
_OF_GIT = re.compile(
    r"(?:.*/)?\.git(?:/modules/.+)?/(?:(?:[A-Z]+_)*HEAD|[A-Z]+_(?:EDIT)?MSG|index|description|packed-refs|shallow"
    r"|info/(?:exclude|refs|sparse-checkout)|hooks/[\w-]+\.sample|(?:logs/)?refs/.+(?<!\.sh)(?<!\.py)(?<!\.js)(?<!\.md)"
    r"|logs/HEAD|objects/(?:\w\w/[\da-f]+|pack/pack-[\da-f]+\.(?:pack|idx|rev|promisor|keep)|info/[\w-]+))"
)
_OUTSIDE = re.compile(rb"(?<!\.)(?<!(?<!\.)\.\./)(?:\.\./)+[\w@.-][\w@./-]{0,300}\.\w{1,4}\b")
_IN_AGENT_FOLDER = re.compile(rb"(?<![\w.])\.[a-z]{2,20}/[\w@./-]{1,300}\.\w{1,4}\b")
_PACKAGE = re.compile(r"(?:.*?/)??(?:node_modules|site-packages)/(?:@[^/]+/)?[^/]+/")
_MANIFEST = re.compile(r"(?:plugin|extension|manifest|\.claude)\.json$")
_FOLLOWED = {".md", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash", ".rb", ".pl", ".php"}


class Files:
    """Gathers files under names that do not depend on where they lie. Links among them are not followed."""

    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        self.unknown = ""
        """Why some file could not be hashed."""
        self._room = MOST_BYTES

    def add(self, path: Path, name: str = "", *, bytecode: bool = True, follow: bool = True) -> None:
        """Add a file, or all in a folder, which needs no `name`. `path` itself may be a link to `follow`."""
        root, runs = (
            Path(os.path.realpath(path)) if follow else path.parent.resolve() / path.name,
            Path.cwd().resolve() / RUNS_FOLDER,
        )
        pending = [(root, name or ("" if root.is_dir() else path.name))]
        while pending:
            path, name = pending.pop()
            if len(self.hashes) > MOST_FILES or self._room < 0:
                self.lack(name, f"is past the first {MOST_FILES:,} files or {MOST_BYTES >> 30} GiB")
                return
            is_ours = path == runs or (path.name == "__pycache__" and not bytecode)
            if is_ours or (_OF_GIT.fullmatch(name) and not path.is_dir()):
                continue
            try:
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    pending += ((path / one, f"{name}/{one}".lstrip("/")) for one in sorted(os.listdir(path)))
                elif stat.S_ISLNK(status.st_mode):
                    self._add_link(path, name, root)
                elif stat.S_ISREG(status.st_mode):
                    self._add_file(path, name, status)
            except OSError as error:
                self.lack(name, f"cannot be read: {error.strerror}")

    def add_named_outside(self, folder: Path) -> None:
        """Add the scripts and documents that the files so far name as `../NAME` or `.claude/NAME`."""
        root = Path(os.path.realpath(folder))
        pending = [root / name for name in self.hashes]
        while pending:
            file = pending.pop()
            if file.suffix not in _FOLLOWED or file.is_symlink() or not os.access(file, os.R_OK):
                continue
            with file.open("rb") as stream:
                text = stream.read(_MOST_TEXT)
            named = {base / os.fsdecode(word) for word in _OUTSIDE.findall(text) for base in (root, file.parent)}
            own = (in_agent_folder(folder, os.fsdecode(word)) for word in set(_IN_AGENT_FOLDER.findall(text)))
            named |= {path for path in own if path and path.suffix in _FOLLOWED}
            for path in map(Path, set(map(os.path.realpath, named))):
                name = Path(os.path.relpath(path, root)).as_posix()
                if name.startswith("../") and name not in self.hashes and os.path.isfile(path):
                    if path.suffix in _FOLLOWED:
                        self.add(path, name)
                        pending += [path] * (name in self.hashes)
                    else:
                        self.lack(name, "lies outside, and may be the user's own")

    def listed(self) -> dict[str, str]:
        """Return the hashes in order, with one for all the files of each installed package."""
        groups: dict[str, dict[str, str]] = {}
        for name, value in sorted(self.hashes.items()):
            package = _PACKAGE.match(name)
            groups.setdefault(package[0] if package else name, {})[name] = value
        return {
            name: own.get(name, UNKNOWN if UNKNOWN in own.values() else digest(own)[:_DIGITS])
            for name, own in groups.items()
        }

    def note(self, name: str, value: str) -> None:
        """Add something that is known by a value, such as an installed package by its version."""
        self.hashes[name] = hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()[:_DIGITS]

    def lack(self, name: str, why: str) -> None:
        self.hashes[name] = UNKNOWN
        self.unknown = self.unknown or f"{name or 'its folder'} {why}"

    def _add_link(self, path: Path, name: str, root: Path) -> None:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(root):
            self.note(name, f"\0link {real.relative_to(root).as_posix()}")
        else:
            self.lack(name, "is a link to something outside")

    def _add_file(self, path: Path, name: str, status: os.stat_result) -> None:
        self._room -= status.st_size
        if self._room < 0:
            self.lack(name, f"is past the first {MOST_BYTES >> 30} GiB")
        elif re.search(r"(?:^|/)\.git(?:/modules/.+)?/config$", name):
            # It differs in each clone, and an address in it may hold a token.
            settings = git_config.settings(path.read_text("utf-8", "replace"))
            if programs := [*filter(git_config.runs_a_program, settings)]:
                from bellglass.subjects.secrets.blanking import HASHED

                self.note(name, HASHED(repr(programs)))
        elif not (path.name == ".git" and re.fullmatch(rb"gitdir: [^\n]*\n?", path.read_bytes())):
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            private = bool(is_private(name) or _MANIFEST.search(name)) and status.st_size <= _MOST_TEXT
            self.hashes[name] = _hash(path, stamp, private)[:_DIGITS] + EXECUTABLE * bool(status.st_mode & 0o100)


@lru_cache(MOST_FILES)
def _hash(path: Path, stamp: object, private: bool) -> str:
    """Each part of a plugin has all of its files, which are read again only if their `stamp` differs."""
    if not private:
        return sha256(path)
    from bellglass.subjects.secrets.blanking import HASHED, URL_TOKENS  # Their patterns are slow to compile.

    text = HASHED(path.read_bytes().decode(errors="surrogateescape"))
    if "mcp" in path.name:  # A remote server has no fixed content anyway.
        text = re.sub(r'''(?i)"(?:server|http)?url": ?"[^"]*"''', lambda url: URL_TOKENS(url[0]), text)
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
