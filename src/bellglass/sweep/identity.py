"""The hash of all that decides a run's result."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.images import tree
from bellglass.record.record import sha256
from bellglass.record.sections.mcp import digest
from bellglass.runner.files import host_tree
from bellglass.sandbox.protocol import Node
from bellglass.spec.image_source import classify
from bellglass.spec.spec import Spec
from bellglass.subjects.subject import Subject
from bellglass.version import __version__


@cache
def own_version() -> str:
    """Return Bellglass's version with a hash of its files, which tells two checkouts of one version apart."""
    package = Path(__file__).parents[1]
    files = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return f"{__version__}+{digest([(str(path.relative_to(package)), sha256(path)) for path in files])[:12]}"


def host_files(spec: Spec) -> dict[str, str]:
    """Return the files and folders that a spec has copied in or read, by the key that names each."""
    kind, _, path = (spec.model or "").partition(":")
    named = {"workspace": spec.workspace, "enforce": spec.enforce, "model": kind in ("script", "replay") and path}
    return {key: value for key, value in named.items() if isinstance(value, str) and value}


class Digests:
    """Reads each path once. The sweep's own folder is left out, as it changes with every run."""

    def __init__(self, out: Path | None) -> None:
        self._out = {out.resolve()} if out else set()
        self._copied = cache(partial(_or_unknown, self._hash_copied))
        self._mounted = cache(partial(_or_unknown, self._hash_mounted))

    def key(self, subject: Subject, spec: Spec, model_url: str, repeat: int) -> str:
        files = subject.files and self._copied(str(subject.files))
        content = [subject.kind, subject.settings(), files, [(path, self._mounted(path)) for path in subject.code]]
        settings = msgspec.to_builtins(spec) | {key: self._copied(path) for key, path in host_files(spec).items()}
        machine = [own_version(), [*map(self._mounted, spec.tools)], [*self._images(spec)]]
        return digest([content, settings, spec.limits.given(), model_url, machine, repeat])[:16]

    def _hash_copied(self, source: str) -> str:
        """Hash a file, or a folder's names, contents, links and exec bits, wherever it is and whatever it is called."""
        if not os.path.isdir(source):
            return sha256(Path(source))
        return digest(sorted(_entry(source, node) for node in host_tree(Path(source), "/", self._out)))

    def _hash_mounted(self, source: str) -> str:
        """Hash a tree that may be large, such as a virtual environment. Unchanged, it is not read again."""
        root = Path(source).resolve()
        ours = {str(out.relative_to(root)) for out in self._out if out.is_relative_to(root)}
        return tree.digest(root, lambda name: name not in ours)

    def _images(self, spec: Spec) -> Iterator[str]:
        """Yield a hash for each image that a spec takes from this machine's files."""
        for value in filter(None, (spec.image, *spec.base_images.values())):
            try:
                source = classify(value)
            except BellglassError:  # It may be on the workers only.
                continue
            if source.kind not in ("registry", "bootstrap"):
                yield self._mounted(os.path.dirname(source.name) if source.kind == "dockerfile" else source.name)


def _entry(folder: str, node: Node) -> tuple[str, str, int, str]:
    content = sha256(node.content) if isinstance(node.content, Path) else ""
    if node.kind == "symlink":
        real = os.path.realpath(folder + node.path)
        # What lies outside is not the subject's to have read, so it goes by its size and date.
        if not Path(real).is_relative_to(os.path.realpath(folder)) and os.path.exists(real):
            status = os.stat(real)
            content = f"{real} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return node.path, node.target, node.mode & 0o100, content


def _or_unknown(hashed: Callable[[str], str], source: str) -> str:
    try:
        return hashed(source)
    except (OSError, BellglassError):  # What cannot be read cannot be known to be unchanged.
        return os.urandom(16).hex()
