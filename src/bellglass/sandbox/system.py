"""The system that a subject sees: the host's programs, read-only, and a generated `/etc`."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from bellglass.capture.addresses import RESOLVER
from bellglass.sandbox.protocol import Mount, Node
from bellglass.sandbox.settings import settings_in, system_settings
from bellglass.spec.spec import HOMES, User

HOSTNAME = "sandbox"
IDS: dict[User, int] = {"agent": 1000, "root": 0}

_PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Only what programs under /usr need in order to work. Nothing here says who uses the host.
_ETC_FOLDERS = ("alternatives", "fonts", "java-*", "libreoffice", "ImageMagick-*", "ghostscript", "R", "chromium.d")
_ETC_FILES = (
    "os-release",
    "debian_version",
    "ld.so.cache",
    "protocols",
    "services",
    "mime.types",
    "ssl/openssl.cnf",
    "matplotlibrc",
)


def host_mounts() -> Iterator[Mount]:
    for folder in _PROGRAM_FOLDERS:
        if os.path.isdir(folder) and not os.path.islink(folder):
            yield Mount(Path(folder), folder)
    for pattern in _ETC_FOLDERS:
        for folder in glob.glob(f"/etc/{pattern}"):
            yield Mount(Path(folder), folder, programs_only=True)


def hidden_paths(mounts: Sequence[Mount]) -> Iterator[str]:
    """Yield the settings within mounts, as the sandbox would see them."""
    # A folder that was named is mounted by its own rule, and not by that for the rest of `/usr`.
    named = [mount.path for mount in mounts if mount.programs_only and mount.path not in ("/usr", "/usr/local")]
    for mount in mounts:
        if mount.path == "/usr":
            yield from (str(path) for path in system_settings() if not any(map(path.is_relative_to, named)))
        elif mount.programs_only:
            yield from (str(mount.path / path.relative_to(mount.source)) for path in settings_in(mount.source))


def host_files() -> Iterator[Node]:
    """Yield what stands in for an image. Folders that an ordinary user cannot write to come last."""
    for folder in _PROGRAM_FOLDERS:
        if os.path.islink(folder):
            yield Node(folder, "symlink", target=os.readlink(folder))
    for name in _ETC_FILES:
        if os.access(f"/etc/{name}", os.R_OK):
            yield Node(f"/etc/{name}", content=Path("/etc", name))
    yield Node("/etc/passwd", content=b"root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n")
    yield Node("/etc/group", content=b"root:x:0:\nnogroup:x:65534:\n")
    yield Node("/etc/nsswitch.conf", content=b"passwd: files\ngroup: files\nhosts: files dns\n")
    for folder in ("/home", "/opt", "/root", "/run", "/var"):
        yield Node(folder, "dir", 0o555)
    # The workspace's parent, which is writable on a user's machine too.
    yield Node("/", "dir", 0o755)


def run_files(user: User, passwd: bytes, group: bytes) -> Iterator[Node]:
    """Yield what every sandbox gets, given the users and groups that its system already has."""
    if user == "agent":
        # The first entry for a number gives its name, and an image may have a user 1000 of its own.
        yield Node("/etc/passwd", content=f"agent:x:1000:1000::{HOMES[user]}:/bin/bash\n".encode() + passwd)
        yield Node("/etc/group", content=b"agent:x:1000:\n" + group)
    yield Node("/etc/hostname", content=f"{HOSTNAME}\n".encode())
    yield Node("/etc/hosts", content=f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n".encode())
    yield Node("/etc/resolv.conf", content=f"nameserver {RESOLVER}\n".encode())
    yield Node(HOMES[user], "dir", 0o750)
    for folder in ("/tmp", "/var/tmp"):
        yield Node(folder, "dir", 0o1777)
