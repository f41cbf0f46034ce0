"""Folders, archives and OCI layouts to root file systems."""

import os
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.images import store, tree
from bellglass.images.store import Image, Settings
from bellglass.images.tool_sandbox import JOB, POLICY, ToolSandbox, open_tools, require
from bellglass.record import codec
from bellglass.sandbox.outer.namespaces import host_ids
from bellglass.spec.image_source import Source

MAX_EXPANSION = 100
LEAST_ROOM = 1 << 30
_KERNEL_FOLDERS = ("dev/", "proc/", "sys/")
_LAYOUT = f"{JOB}/tmp/unpacking"


class _Config(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None
    working_dir: str | None = None
    user: str | None = None
    entrypoint: list[str] | None = None


class _Description(msgspec.Struct):
    config: _Config | None = None


def from_folder(source: Path) -> Image:
    """Copy a folder, so that it may change or go while runs use it, and so that the subject's root owns it."""

    def wanted(name: str) -> bool:
        return not name.startswith(_KERNEL_FOLDERS)

    def make(folder: Path) -> Settings:
        tree.copy(source, folder / "rootfs", host_ids(), wanted)
        _finish(folder / "rootfs", str(source))
        return Settings()

    if source.resolve() == Path("/"):
        raise BellglassError("The host's own root cannot be an image", "Leave the image out to use the host's programs")
    return store.cached("folder", tree.digest(source, wanted), host_ids(), make=make)


def from_packed(source: Source) -> Image:
    """Unpack an archive or an OCI layout."""
    path, is_layout = Path(source.name), source.kind == "layout"

    def make(folder: Path) -> Settings:
        with open_tools(folder, room_for(tree.disk_usage(path) if is_layout else path.stat().st_size)) as tools:
            inside = tools.copy(path, "input")
            if is_layout:
                return unpack_oci(tools, f"oci:{inside}:{source.tag}", source.name)
            return unpack_archive(tools, source.name, source.tag)

    return store.cached(source.kind, tree.digest(path), source.tag, host_ids(), make=make)


def unpack_archive(tools: ToolSandbox, name: str, tag: str = "") -> Settings:
    """Unpack the tool sandbox's `input`: a tar of a root file system, an OCI archive, or what `docker save` writes."""
    skipped = [f"--exclude={start}{kernel}*" for start in ("", "./") for kernel in _KERNEL_FOLDERS]
    tools.run(
        f"Cannot unpack {name}",
        "Name an intact tar, OCI archive, OCI layout, Dockerfile or folder",
        *("tar", "-xpf", "input", "-C", tools.make_folder("tree"), "--no-same-owner", "--anchored", *skipped),
    )
    unpacked = tools.folder / "tree"
    if os.path.lexists(unpacked / "manifest.json") and not os.path.lexists(unpacked / "bin"):
        return unpack_oci(tools, f"docker-archive:{JOB}/input:{tag}", name)
    if os.path.lexists(unpacked / "oci-layout"):
        return unpack_oci(tools, f"oci:{JOB}/tree:{tag}", name)
    _take(tools, unpacked, name)
    return Settings()


def unpack_oci(tools: ToolSandbox, reference: str, name: str) -> Settings:
    """Flatten the image at `reference`, as skopeo names it in the tool sandbox."""
    for tool in ("skopeo", "umoci"):
        require(tool, "unpack an OCI image")
    failure, fix = f"Cannot unpack {name}", "Check the image; to pick one of several, write `oci:PATH:TAG`"
    image = f"{_LAYOUT}:image"
    # The copy checks every digest, picks this machine's architecture, and gives umoci the one format that it reads.
    copy = ["skopeo", "--policy", POLICY, "--tmpdir", f"{JOB}/tmp", "copy", "-q", "--dest-compress-level", "1"]
    if reference.startswith("oci:"):
        # Only then: from Docker's formats, skopeo 1.9 would label a plain layer as compressed.
        copy.append("--dest-oci-accept-uncompressed-layers")
    tools.run(failure, fix, *copy, reference.removesuffix(":"), f"oci:{image}")
    described = tools.run(failure, fix, "skopeo", "inspect", "--config", f"oci:{image}")
    tools.run(failure, fix, "umoci", "raw", "unpack", "--rootless", "--image", image, f"{JOB}/flat")
    _take(tools, tools.folder / "flat", name)
    try:
        description: _Description = codec.loads(described, _Description)
    except ValueError as error:
        raise BellglassError(f"{name} has a damaged configuration: {error}", "Build the image again") from None
    config = description.config or _Config()
    env = dict(variable.partition("=")[::2] for variable in config.env or () if "\0" not in variable)
    return Settings(env, config.working_dir or "", config.user or "", tuple(config.entrypoint or ()))


def _take(tools: ToolSandbox, unpacked: Path, name: str) -> None:
    # A build has run in the tool sandbox, and could have left a link to the host's files in the tree's place.
    if unpacked.is_symlink() or not unpacked.is_dir():
        raise BellglassError(f"{name} holds no root file system", "Check that it is the image you meant")
    unpacked.chmod(0o755)
    _finish(unpacked.rename(tools.image_folder / "rootfs"), name)


def _finish(root: Path, name: str) -> None:
    root.chmod(0o755)
    top = sorted(os.listdir(root))
    if not top or (len(top) == 1 and top[0] not in ("bin", "usr") and os.path.lexists(root / top[0] / "bin")):
        cause = f"has its root file system inside {top[0]!r}" if top else "is empty"
        raise BellglassError(f"The image {name} {cause}", "Its top level should hold bin, etc and usr")


def room_for(packed: int) -> int:
    return min(tree.MAX_BYTES, max(LEAST_ROOM, packed * MAX_EXPANSION))
