"""The guest image: a kernel, an initramfs with the manager in it, and a read-only root file system."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.sandbox.programs import find_program, last_line
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.image.disks import SQUASH_OPTIONS
from bellglass.sandbox.vm.image.kernel import cpio, extract_vmlinux, load_order
from bellglass.sandbox.vm.image.packages import Archive, host_archive, unpack_kernel

PACKAGES = (
    "ca-certificates",
    "curl",
    "git",
    "jq",
    "libstdc++6",
    "netbase",
    "procps",
    "python3",
    "python3-pip",
    "python3-venv",
)
MODULES = (
    "virtio_mmio",
    "virtio_blk",
    "virtio_net",
    "virtio_console",
    "vmw_vsock_virtio_transport",
    "squashfs",
    "overlay",
)
_PACKAGE = Path(__file__).parents[3]
GUEST_CODE = (
    "descriptors.py",
    "errors.py",
    "capture/abi.py",
    "capture/syscalls.py",
    "sandbox/files.py",
    "sandbox/node.py",
    "sandbox/kernel/*.py",
)
"""What the guest's manager may import, beside its own package."""
_RECIPE = 1
"""Raised when an image that an earlier Bellglass built would no longer do."""
# What mmdebstrap says as it goes, and about how much of the work is done by then.
_STAGES = {
    b"I: downloading packages": (0.1, "Downloading packages"),
    b"I: extracting archives": (0.2, "Unpacking packages"),
    b"I: installing essential": (0.3, "Installing the base system"),
    b"I: installing remaining": (0.5, "Installing Python, curl and git"),
    b"I: creating tarball": (0.9, "Packing the root file system"),
}
Progress = Callable[[float, str], None]


class Contents(msgspec.Struct, frozen=True):
    id: str
    """Differs for every build, so that no snapshot is used with another root file system."""
    distribution: str
    kernel: str
    extra_packages: tuple[str, ...]


class GuestImage:
    def __init__(self, folder: Path, contents: Contents) -> None:
        self.folder, self.contents = folder, contents
        self.kernel, self.root, self.modules = folder / "vmlinux", folder / "root.squashfs", folder / "modules"

    def probes_disks_at_boot(self) -> bool:
        """A kernel with the driver built in takes every disk before init can stop it, and keeps each one's size."""
        return not any(self.modules.rglob("virtio_blk.ko*"))

    def initramfs(self) -> Path:
        """Return the initramfs. It carries the manager, so an upgrade of Bellglass needs no new root file system."""
        paths = sorted(path for pattern in (*GUEST_CODE, "sandbox/vm/guest/*.py") for path in _PACKAGE.glob(pattern))
        files = {f"manager/bellglass/{path.relative_to(_PACKAGE)}": path.read_bytes() for path in paths}
        files["init"] = (_PACKAGE / "sandbox/vm/guest/init.sh").read_bytes()

        def make(folder: Path) -> None:
            store.forget_unused("initramfs")
            modules = load_order(self.modules, MODULES).items()
            numbered = {f"modules/{index:02}-{name}.ko": data for index, (name, data) in enumerate(modules)}
            busybox = (self.folder / "busybox").read_bytes()
            (folder / "initramfs").write_bytes(cpio({"bin/busybox": busybox, **numbered, **files}))

        key = store.digest(self.contents.id, MODULES, files)
        return store.cached(store.folder_of("initramfs") / key, make) / "initramfs"


def check_host() -> None:
    if platform.machine() != "x86_64":
        raise BellglassError(f"MicroVMs need an x86-64 host, not {platform.machine()}", "Use `--sandbox namespace`")


def find_image() -> GuestImage | None:
    folder = _folder()
    try:
        contents = msgspec.json.decode((folder / "contents.json").read_bytes(), type=Contents)
    except (OSError, msgspec.MsgspecError):
        return None
    image = GuestImage(folder, contents)
    return image if image.kernel.is_file() and image.root.is_file() else None


def build_image(extra_packages: Sequence[str] = (), *, force: bool = False) -> GuestImage:
    """Return the cached image, building it first if there is none, or none with all of `extra_packages`."""
    check_host()
    for name in extra_packages:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name):
            raise BellglassError(f"`{name}` is not the name of a Debian package", "Give one name to each --package")
    image = find_image()
    damaged = _folder().is_dir() and image is None
    kept = image.contents.extra_packages if image and not force else ()
    wanted = tuple(sorted({*kept, *extra_packages}))
    store.cached(_folder(), lambda folder: _build(folder, wanted), again=force or damaged or wanted != kept)
    image = find_image()
    if image is None:
        raise BellglassError(f"The guest image in {_folder()} is damaged", "Run `bellglass image build --force`")
    return image


def _folder() -> Path:
    return store.folder_of("image") / f"v{_RECIPE}"


def _build(folder: Path, extra_packages: tuple[str, ...]) -> None:
    archive = host_archive()
    programs = find_program("mmdebstrap"), find_program("mksquashfs")
    with _progress_bar() as progress:
        progress(0, "Fetching the kernel")
        version = _take_kernel(archive, folder)
        _bootstrap(*programs, archive, (*PACKAGES, *extra_packages), folder / "root.squashfs", progress)
        contents = Contents(os.urandom(8).hex(), f"{archive.origin} {archive.suite}", version, extra_packages)
        (folder / "contents.json").write_bytes(msgspec.json.encode(contents))
        progress(1, "Built the guest image")


def _take_kernel(archive: Archive, folder: Path) -> str:
    unpacked = folder / "unpacked"
    unpacked.mkdir()
    unpack_kernel(archive, unpacked)
    modules = next(unpacked.glob("**/lib/modules/*"))
    (folder / "vmlinux").write_bytes(extract_vmlinux(next(unpacked.rglob("vmlinuz*")).read_bytes()))
    next(unpacked.glob("**/bin/busybox")).rename(folder / "busybox")
    modules.rename(folder / "modules")
    shutil.rmtree(unpacked)
    return modules.name


def _bootstrap(
    mmdebstrap: str, mksquashfs: str, archive: Archive, packages: Sequence[str], out: Path, progress: Progress
) -> None:
    unwanted = ("doc", "man", "info", "locale")
    command = [
        *(mmdebstrap, "--mode=unshare", "--variant=essential", "--format=tar", f"--include={','.join(packages)}"),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in unwanted),
        *(f"--aptopt={option}" for option in archive.options),
        # These name the host and its mirrors, and may hold a proxy's password.
        '--customize-hook=cd "$1" && rm -f etc/apt/apt.conf.d/99mmdebstrap etc/apt/sources.list',
        '--customize-hook=cd "$1" && rm -f etc/hostname etc/resolv.conf',
        *("--skip=cleanup/apt", '--customize-hook=rm -rf "$1"/var/lib/apt/lists "$1"/var/cache/apt'),
        *(archive.suite, "-", "-"),
    ]
    said = b""
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as sources:
        sources.write("\n".join(archive.sources).encode() + b"\n")
        sources.seek(0)
        with subprocess.Popen(command, stdin=sources, stdout=pipe, stderr=pipe) as bootstrap:
            assert bootstrap.stdout and bootstrap.stderr
            pack = [mksquashfs, "-", str(out), "-tar", *SQUASH_OPTIONS]
            with subprocess.Popen(pack, stdin=bootstrap.stdout, stdout=subprocess.DEVNULL, stderr=pipe) as packer:
                bootstrap.stdout.close()
                for line in bootstrap.stderr:
                    said = said or (line if line.startswith(b"E: ") else b"")
                    for start, stage in _STAGES.items():
                        if line.startswith(start):
                            progress(*stage)
                complaint = packer.communicate()[1]
    if bootstrap.returncode or packer.returncode:
        raise BellglassError(
            f"The guest's root file system could not be built: {last_line(said or complaint)}",
            "Check the package names, that apt works, and that you are root or have a range in /etc/subuid",
        )


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """Show a bar on a terminal, and one line for each stage anywhere else."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    console.print("Building the microVM guest image. This happens once, and takes a minute or two.", soft_wrap=True)
    if not console.is_terminal:
        yield lambda done, stage: console.print(f"{done:4.0%} {stage}")
        return
    columns = progress.BarColumn(), progress.TimeElapsedColumn(), progress.TextColumn("{task.description}")
    with progress.Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, stage: bar.update(task, completed=done, description=stage)
