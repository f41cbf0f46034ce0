"""A scratch folder that image tools work in from inside a sandbox, since what they are fed is untrusted."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bellglass.capture.gaps import Gaps
from bellglass.errors import BellglassError
from bellglass.images import tree
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.kernel.filters import pretend_root
from bellglass.sandbox.outer.namespaces import host_ids
from bellglass.sandbox.protocol import Blueprint, Launch, Mount
from bellglass.scratch import scratch_folder

JOB = "/job"
"""Where the sandbox sees the folder."""
POLICY = f"{JOB}/policy.json"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENV = {"PATH": PATH, "HOME": f"{JOB}/tmp", "TMPDIR": f"{JOB}/tmp", "_CONTAINERS_USERNS_CONFIGURED": "done"}
TIMEOUT = 3600.0
_RESERVE = 256 << 20


def require(tool: str, purpose: str) -> str:
    """Return the path of a tool from the system's own folders, which are all that a sandbox sees."""
    if path := shutil.which(tool, path=PATH):
        return path
    raise BellglassError(f"{tool} is needed to {purpose}", f"Install it, for example with `apt-get install {tool}`")


def last_lines(output: str) -> str:
    """Return the end of a tool's output as one harmless line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    text = re.sub(r"\s+", " ", " / ".join(lines[-3:]))[-500:]
    return "".join(character if character.isprintable() else "?" for character in text) or "it said nothing"


class ToolSandbox:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder = folder
        self.image_folder = folder.parent
        """Where the finished image goes, out of the sandbox's sight."""
        self.most_bytes = most_bytes
        self.mount = Mount(folder, JOB, writable=True)
        self.overflow: BellglassError | None = None
        self._owner = host_ids()
        self._free = shutil.disk_usage(folder).free
        self._next_count = 0.0
        os.chown(folder, *self._owner)
        self.make_folder("tmp")
        self.make_folder("settings")
        self.write("root.bpf", pretend_root())
        # Signatures are checked where an image is pulled. In here there is only what we put in.
        self.write("policy.json", b'{"default": [{"type": "insecureAcceptAnything"}]}')

    def write(self, name: str, data: bytes) -> str:
        """Add a file before any untrusted code has run here, and return its path in the sandbox."""
        (self.folder / name).write_bytes(data)
        os.chown(self.folder / name, *self._owner)
        return f"{JOB}/{name}"

    def make_folder(self, name: str) -> str:
        (self.folder / name).mkdir()
        os.chown(self.folder / name, *self._owner)
        return f"{JOB}/{name}"

    def copy(self, source: Path, name: str, wanted: tree.Wanted = tree.everything) -> str:
        tree.copy(source, self.folder / name, self._owner, wanted)
        return f"{JOB}/{name}"

    def command(self, *argv: str) -> tuple[str, ...]:
        """Wrap a tool so that it is root. apt, tar and buildah change owners and users, and the sandbox has one user.

        The filter reports success for those calls and does nothing, so no subordinate ids or setuid helper are needed.
        """
        bwrap = ["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--dev-bind", "/", "/"]
        # buildah remounts /dev and /sys read-only unless they already are, with flags that a user namespace refuses.
        bwrap += ["--remount-ro", "/dev", "--tmpfs", "/sys", "--remount-ro", "/sys"]
        bwrap += ["--tmpfs", "/run", "--tmpfs", "/var"]
        return ("/bin/sh", "-c", 'exec "$@" 9<"$0"', f"{JOB}/root.bpf", *bwrap, "--seccomp", "9", *argv)

    def full(self) -> bool:
        """Say whether to stop a command, for what it has written. Cheap enough to poll."""
        free = shutil.disk_usage(self.folder).free
        if free < _RESERVE:
            self.overflow = BellglassError(f"The disk under {self.folder} is full", "Free it, or set BELLGLASS_CACHE")
        elif self._free - free > self.most_bytes // 2 and time.monotonic() > self._next_count:
            self._count()
        return self.overflow is not None

    def _count(self) -> None:
        if tree.disk_usage(self.folder) > self.most_bytes:
            cause = f"The image grows past {self.most_bytes >> 20:,} MiB"
            self.overflow = BellglassError(cause, "If you trust it, unpack it yourself and name the folder")
        self._next_count = time.monotonic() + 0.5

    def run(self, failure: str, fix: str, *argv: str) -> bytes:
        """Run a tool, unrecorded and with no gateway, and return the end of what it printed."""
        output, errors = bytearray(), bytearray()
        blueprint = Blueprint(self.folder, Gaps(), recorder="none", mounts=(self.mount,))
        with closing(open_sandbox("namespace", blueprint)) as sandbox:
            launch = Launch(self.command(*argv), ENV, JOB, TIMEOUT, output.extend, errors.extend, stop=self.full)
            ended = sandbox.run(launch)
        self._count()
        if self.overflow:
            raise self.overflow
        if ended.ending != "exited" or ended.code:
            said = last_lines(errors.decode(errors="replace")) if ended.ending == "exited" else ended.ending
            raise BellglassError(f"{failure}: {said.replace(f'{JOB}/', '')}", fix)
        return bytes(output)


@contextmanager
def open_tools(image_folder: Path, most_bytes: int = tree.MAX_BYTES) -> Iterator[ToolSandbox]:
    with scratch_folder(image_folder) as folder:
        yield ToolSandbox(folder, most_bytes)
