"""The ways to name a root file system."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bellglass import hosts
from bellglass.errors import BellglassError

Kind = Literal["folder", "archive", "layout", "dockerfile", "registry", "bootstrap"]

_BOOTSTRAP = re.compile(r"mmdebstrap(?::([a-z0-9][a-z0-9+.-]*(?:,[a-z0-9][a-z0-9+.-]*)*))?")
_TRANSPORT = re.compile(r"(oci|oci-archive|docker-archive):(.+)", re.DOTALL)
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?/)?{_COMPONENT}(?:/{_COMPONENT})*"
    r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_FILE_NAME = re.compile(r".*\.(tar(\.\w+)?|t[gx]z|oci|dockerfile)", re.IGNORECASE)
_DOCKERFILE = re.compile(r"^(?:docker|container)file|(?:docker|container)file\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    kind: Kind
    name: str
    """A path, a registry reference, or the packages to bootstrap."""
    tag: str = ""
    """Which image of an OCI layout or archive."""


def anchor(value: str, folder: Path) -> str:
    """Make a source absolute if it names something in `folder`, and leave any other as it is."""
    if transport := _TRANSPORT.fullmatch(value):
        return f"{transport[1]}:{_absolute(transport[2], folder)}"
    path = _absolute(value, folder)
    return path if value and (os.path.lexists(path) or _looks_like_path(value)) else value


def classify(value: str) -> Source:
    """Tell what a user's `image` names. Something on disk comes before a registry reference."""
    if value.startswith("docker://"):
        return remote(value.removeprefix("docker://"))
    if transport := _TRANSPORT.fullmatch(value):
        name, _, tag = (transport[2], "", "") if os.path.exists(transport[2]) else transport[2].partition(":")
        return _local(Path(name).absolute(), tag)
    if value and (os.path.lexists(value) or _looks_like_path(value)):
        return _local(Path(_absolute(value, Path.cwd())), "")
    return remote(value)


def remote(value: str) -> Source:
    """Read a name from a Dockerfile or a task. They are untrusted, so it is never a path on the host."""
    if bootstrap := _BOOTSTRAP.fullmatch(value):
        return Source("bootstrap", bootstrap[1] or "")
    if len(value) > 512 or not _REFERENCE.fullmatch(value):
        raise BellglassError(
            f"`{value}` is not a valid image reference", "Write it as [HOST/]NAME[:TAG], with the name in lower case"
        )
    return Source("registry", value)


def registry_host(reference: str) -> str:
    """Return the host that a reference names, or nothing for the default registry."""
    first, slash, _ = reference.partition("/")
    return hosts.parse(first).host if slash and (first == "localhost" or "." in first or ":" in first) else ""


def _local(path: Path, tag: str) -> Source:
    if path.is_file():
        is_dockerfile = _DOCKERFILE.search(path.name)
        return Source("dockerfile" if is_dockerfile and ".tar" not in path.suffixes else "archive", str(path), tag)
    if not path.is_dir():
        cause = "is neither a file nor a folder" if path.exists() else "does not exist"
        raise BellglassError(f"The image {path} {cause}", "Check the path")
    if (path / "oci-layout").is_file():
        return Source("layout", str(path), tag)
    if not any(os.path.lexists(path / shell) for shell in ("bin/sh", "usr/bin/sh")):
        for name in ("Dockerfile", "Containerfile"):
            if (path / name).is_file():
                return Source("dockerfile", str(path / name))
    return Source("folder", str(path))


def _looks_like_path(value: str) -> bool:
    return value.startswith(("/", ".", "~")) or value.endswith("/") or bool(_FILE_NAME.fullmatch(value))


def _absolute(value: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(value))
