"""The cache on disk: unpacked trees by the hash of what they were made from, and plans by what was asked for."""

import fcntl
import hashlib
import os
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from bellglass.cache import cache_folder
from bellglass.record.store import write_atomically
from bellglass.subjects.packages.plan import Plan

_ABOUT, _TREE = "entry.json", "tree"
_KEPT_SECONDS = 7 * 24 * 3600


class _About(msgspec.Struct):
    fingerprint: str
    size: int


class InUse(OSError):
    """A damaged entry cannot be replaced, as a running sandbox has it."""


def key_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


class Store:
    """An entry that `hold` or `add` was called for stays until `close`. Raises `OSError` if it cannot be used."""

    def __init__(self) -> None:
        self.folder = cache_folder("packages")
        if self.folder.stat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} belongs to another user")
        self.folder.chmod(0o700)  # It may hold a private registry's packages.
        self._entries, self._plans = self.folder / "entries", self.folder / "plans"
        for folder in (self._entries, self._plans):
            folder.mkdir(exist_ok=True)
        self._locks = self._open_locks()
        self._sound: set[str] = set()

    def close(self) -> None:
        os.close(self._locks)

    def tree(self, key: str) -> Path:
        return self._entries / key / _TREE

    def hold(self, key: str) -> bool:
        """Say whether an entry is there, and as it was built."""
        if key not in self._sound:
            _lock(self._locks, key, fcntl.F_RDLCK)
            with suppress(OSError):
                if self._about(key) == _survey(self.tree(key)):
                    os.utime(self._entries / key)
                    self._sound.add(key)
        if key not in self._sound:
            _lock(self._locks, key, fcntl.F_UNLCK)  # Or two runs that find the same damage would stop each other.
        return key in self._sound

    def add(self, key: str, tree: Path) -> None:
        """Move a finished tree in, from a scratch folder inside `folder`."""
        draft = tree.with_name(f"{tree.name}.entry")
        draft.mkdir()
        tree.rename(draft / _TREE)
        (draft / _ABOUT).write_bytes(msgspec.json.encode(_survey(draft / _TREE)))
        with self.alone(key_of("adding", key)):
            if self.hold(key):  # Another run was faster.
                return
            if os.path.lexists(self._entries / key):
                if not _lock(self._locks, key, fcntl.F_WRLCK, wait=False):
                    raise InUse("a damaged entry is in use")
                (self._entries / key).rename(tree.with_name(f"{tree.name}.damaged"))
            _lock(self._locks, key, fcntl.F_RDLCK)
            draft.rename(self._entries / key)
        self._sound.add(key)

    def release(self) -> None:
        """Let go of every entry."""
        os.close(self._locks)
        self._locks, self._sound = self._open_locks(), set()

    @contextmanager
    def alone(self, key: str) -> Iterator[None]:
        """Wait for any other run that is doing the same work."""
        locks = self._open_locks()
        try:
            _lock(locks, key, fcntl.F_WRLCK)
            yield
        finally:
            _lock(locks, key, fcntl.F_UNLCK)  # A fork by another thread may have the descriptor too.
            os.close(locks)

    def plan(self, key: str, seconds: float) -> Plan | None:
        """Return a plan that was made in the last `seconds`."""
        path = self._plans / key
        with suppress(OSError, msgspec.DecodeError):
            check, _, data = path.read_bytes().partition(b"\n")
            if check == key_of(key, data).encode() and 0 <= time.time() - path.stat().st_mtime < seconds:
                return msgspec.json.decode(data, type=Plan)
        return None

    def keep_plan(self, key: str, plan: Plan) -> None:
        data = msgspec.json.encode(plan)
        write_atomically(self._plans / key, key_of(key, data).encode() + b"\n" + data)

    def sizes(self) -> dict[str, int]:
        """Return the bytes of each entry, the least recently used first. One that does not say has none."""
        found = []
        for entry in self._entries.iterdir():
            with suppress(FileNotFoundError):
                about = self._about(entry.name)
                found.append((entry.lstat().st_mtime, entry.name, about.size if about else 0))
        return {key: size for _, key, size in sorted(found)}

    def trim(self, most_bytes: int) -> None:
        """Delete the least recently used entries that no run holds, until the rest fit."""
        sizes = self.sizes()
        total, locks = sum(sizes.values()), self._open_locks()
        try:
            for key, size in sizes.items():
                if (total > most_bytes or not size) and _lock(locks, key, fcntl.F_WRLCK, wait=False):
                    shutil.rmtree(self._entries / key, ignore_errors=True)
                    total -= size
        finally:
            os.close(locks)
        # A power cut leaves a scratch folder behind.
        for path in (*self._plans.iterdir(), *self.folder.glob("bellglass-*")):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _about(self, key: str) -> _About | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._entries / key / _ABOUT).read_bytes(), type=_About)
        return None

    def _open_locks(self) -> int:
        return os.open(self.folder / "locks", os.O_RDWR | os.O_CREAT, 0o600)


def _lock(file: int, key: str, kind: int, *, wait: bool = True) -> bool:
    """Lock one byte for each key, so that hundreds take one descriptor. Unlike `lockf`, this holds between threads."""
    at = int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:7])
    try:
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, at, 1, 0))
    except BlockingIOError:
        return False
    return True


def _survey(tree: Path) -> _About:
    """Hash each file's name, size, time, mode and owner. Reading their content too would cost as much as unpacking."""
    seen, size, pending = [], 4096, [(str(tree), "")]
    while pending:
        path, folder = pending.pop()
        with os.scandir(path) as listing:
            for entry in listing:
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{folder}{entry.name}/"))
                    stamp = ""
                else:
                    stamp = f"{status.st_size} {status.st_mtime_ns}"
                seen.append(f"{folder}{entry.name} {stamp} {status.st_mode} {status.st_uid}")
                size += (status.st_size | 4095) + 1
    return _About(hashlib.sha256(os.fsencode("\0".join(sorted(seen)))).hexdigest(), size)
