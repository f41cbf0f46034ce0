"""The host programs that microVMs need, and where each comes from."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.hosts import origins_only
from bellglass.sandbox.programs import find_program

_PACKAGES = {
    "fallocate": "util-linux",
    "mkfs.ext4": "e2fsprogs",
    "mksquashfs": "squashfs-tools",
    "mmdebstrap": "mmdebstrap uidmap",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}
_FIRECRACKER = "Put `firecracker` and `jailer` from one Firecracker release on PATH, or use `--sandbox qemu`"
_DEBIAN = "Run `bellglass image build` on Debian, and copy the `vm/image` folder of its cache into this one's"
_NOT_FROM_APT = {"firecracker": _FIRECRACKER, "jailer": _FIRECRACKER, "apt-get": _DEBIAN}


def find(name: str) -> str:
    """Return the path of a program, or say how to get it."""
    if name in _NOT_FROM_APT and not shutil.which(name):
        raise BellglassError(f"{name} is not installed", _NOT_FROM_APT[name])
    return find_program(name, _PACKAGES.get(name, ""))


def last_line(output: bytes) -> str:
    lines = output.decode(errors="replace").strip().splitlines()
    return origins_only(lines[-1].strip())[:300] if lines else "it gave no reason"


def call(argv: Sequence[str | Path], fix: str, *, cwd: Path | None = None, feed: bytes = b"") -> bytes:
    """Run a host program to its end and return its output. `fix` goes into the error if it fails."""
    name = str(argv[0])
    command = [name if "/" in name else find(name), *argv[1:]]
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, input=feed, capture_output=True, cwd=cwd, env=environment, check=False)
    if done.returncode:
        raise BellglassError(f"`{os.path.basename(name)}` failed: {last_line(done.stderr or done.stdout)}", fix)
    return done.stdout
