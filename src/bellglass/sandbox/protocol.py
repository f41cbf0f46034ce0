"""What every sandbox does. `tests/sandbox/conformance.py` holds each one to it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from socket import socket
from typing import Protocol

from bellglass.capture.gaps import Gaps
from bellglass.errors import BellglassError
from bellglass.record.run import Ending
from bellglass.sandbox.node import Node as Node
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Limits, RecorderName, User

Sink = Callable[[bytes], None]


class SandboxLost(Exception):
    """The sandbox's files are gone, as after a guest hangs or panics. The sandbox has reported the gap."""


@dataclass(frozen=True)
class Mount:
    """A host folder or file that the subject can see."""

    source: Path
    path: str
    writable: bool = False
    """Only `guard` grants real folders."""
    programs_only: bool = False
    """Keep back the settings in it, such as a prefix's `etc` or an `npmrc`."""
    layers: tuple[Path, ...] | None = None
    """Folders to lay over `source`. If given, the subject may write, to a copy of its own. Only namespaces do that."""


@dataclass(frozen=True)
class Blueprint:
    """What a sandbox is built from."""

    raw: Path
    """Where the recorder writes, as `NNN.<recorder>` for step NNN."""
    gaps: Gaps
    """Where the sandbox and its recorder report evidence that they lost."""
    limits: Limits = field(default_factory=Limits)
    user: User = "agent"
    recorder: RecorderName = "auto"
    mounts: tuple[Mount, ...] = ()
    image: Path | None = None
    """An unpacked root file system, never changed. By default the sandbox brings its own programs."""
    as_caller: bool = False
    """Keep the caller's host user even if that is root, so that the subject can change real folders."""
    home: str = ""
    """Where the decoys are, if not in the user's usual home."""


@dataclass(frozen=True)
class Launch:
    """A command to run in a sandbox."""

    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str
    timeout: float
    stdout: Sink | int
    """A descriptor is handed straight to the command, with no limit on output. Only namespaces can do that."""
    stderr: Sink | int
    step: int | None = None
    """The number to record this command under. With `None` it is not recorded."""
    stdin: int | None = None
    """A descriptor to feed the command from, such as the read end of a pipe. The caller closes it."""
    policy: Policy = field(default_factory=Policy)
    """Its file and program lists are enforced, or the launch is refused."""
    stop: Callable[[], bool] = lambda: False
    """Polled while the command runs. Once true, the command ends as `interrupted`."""
    linger: float = 0.0
    """Seconds to wait for the processes that the command leaves behind."""
    serve: float | None = None
    """Time out this many seconds after it listens on a TCP port. A microVM waits for `timeout`."""
    idle: float | None = None
    """Time out, naming no limit, after this many seconds in which it only sleeps or polls. A microVM does not."""
    started: Callable[[Callable[[int], None]], None] = lambda send_signal: None
    """Given a function that signals the command, once there is one to signal. Only namespaces call it."""
    notify: tuple[bytes, int] | None = None
    """A seccomp filter, and the socket over which to send its listener. Only namespaces can do that."""
    decoys: tuple[str, ...] = ()
    """Files for `Exit.opened`."""
    ids: tuple[int, int] | None = None
    """A user and group to appear as, with no privilege, who own all files. Only namespaces can do that."""
    listening: Callable[[int, bytes], None] | None = None
    """Given each TCP port that is still open at the end, and its server's environment. Only namespaces call it."""

    def __post_init__(self) -> None:
        # A subject chooses some of these. Bubblewrap reads its options apart at each NUL, so one would add options.
        if any("\0" in word for word in (*self.argv, *self.env, *self.env.values(), self.cwd)):
            raise BellglassError("A command, variable or folder holds a NUL character", "Remove it")


@dataclass(frozen=True)
class Exit:
    ending: Ending
    code: int | None = None
    """As a shell gives it: 128 + N after signal N."""
    limit: str = ""
    survivors: int = 0
    opened: tuple[tuple[str, int], ...] = ()
    """How often the kernel says that each decoy was opened, if the recorder cannot follow them by inode."""


class Sandbox(Protocol):
    """A disposable machine. Files last from one command to the next; processes do not."""

    name: str
    recorder: str
    """The recorder that actually runs."""
    notes: list[str]
    """Choices made for the user, and why."""
    versions: dict[str, str]
    listeners: Mapping[str, socket]
    """Sockets inside the sandbox's network namespace, for the gateway. See `outer/wiring.py`."""

    def put(self, nodes: Iterable[Node]) -> None:
        """Create or replace files, and their parent folders, as the subject's own."""

    def remove(self, path: str) -> None:
        """Delete a file or a tree, if it is there. Links are not followed."""

    def walk(self, path: str, closed: Collection[str] = ()) -> Iterator[Node]:
        """Yield `path` and everything under it, parents first. Links, mounts and `closed` folders are not entered."""

    def walk_own(self, path: str) -> Iterator[Node]:
        """As `walk`, but of a mount with layers only what has been written there."""

    def read(self, path: str, most: int) -> Iterator[bytes]:
        """Yield up to `most` bytes of a regular file. Anything else yields nothing."""

    def readlink(self, path: str) -> str | None:
        """Return what a symbolic link points to, or `None` for anything else."""

    def run(self, launch: Launch) -> Exit:
        """Run a command to its end. When this returns, none of its processes is alive."""

    def close(self) -> None:
        """Throw everything away."""
