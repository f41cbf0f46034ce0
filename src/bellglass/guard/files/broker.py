"""Making, on a server's behalf, the changes to real files that its profile allows.

Neither a mount nor Landlock can refuse a name that does not exist yet. So the granted folders are mounted read-only,
and seccomp hands each change to us. We take them one at a time.
A call that we leave to the kernel meets the read-only mount, so misleading us gains nothing.
"""

import errno
import fcntl
import os
import signal
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from bellglass.errors import BellglassError
from bellglass.guard.files.operations import NOFOLLOW, REMOVEDIR, WRITING, NotOurs, Operation, Rights
from bellglass.guard.files.resolve import Resolver
from bellglass.guard.files.sockets import connect
from bellglass.guard.state import state_root
from bellglass.sandbox.kernel import seccomp
from bellglass.sandbox.kernel.notify import AT_FDCWD, Call, calls, checked, libc, notifying_filter

_CLONE_FS = 0x200
_CAPABILITY_VERSION = 0x20080522

# Each takes an `Operation` and the call's arguments.
_HERE = AT_FDCWD
_CALLS: dict[str, Callable[..., bool | None]] = {
    "open": lambda do, path, flags, mode, *_: do.open(_HERE, path, flags, mode),
    "creat": lambda do, path, mode, *_: do.open(_HERE, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode),
    "openat": lambda do, *given: do.open(*given[:4]),
    "mkdir": lambda do, *given: do.mkdir(_HERE, *given[:2]),
    "mkdirat": lambda do, *given: do.mkdir(*given[:3]),
    "unlink": lambda do, path, *_: do.unlink(_HERE, path, 0),
    "rmdir": lambda do, path, *_: do.unlink(_HERE, path, REMOVEDIR),
    "unlinkat": lambda do, *given: do.unlink(*given[:3]),
    "rename": lambda do, old, new, *_: do.rename(_HERE, old, _HERE, new, 0),
    "renameat": lambda do, *given: do.rename(*given[:4], 0),
    "renameat2": lambda do, *given: do.rename(*given[:5]),
    "link": lambda do, old, new, *_: do.link(_HERE, old, _HERE, new, 0),
    "linkat": lambda do, *given: do.link(*given[:5]),
    "symlink": lambda do, target, path, *_: do.symlink(target, _HERE, path),
    "symlinkat": lambda do, *given: do.symlink(*given[:3]),
    "truncate": lambda do, *given: do.truncate(*given[:2]),
    "chmod": lambda do, *given: do.chmod(_HERE, *given[:2], 0),
    "fchmod": lambda do, fd, mode, *_: do.chmod(fd, 0, mode, 0),
    "fchmodat": lambda do, *given: do.chmod(*given[:3], 0),
    "fchmodat2": lambda do, *given: do.chmod(*given[:4]),
    "chown": lambda do, *given: do.chown(_HERE, *given[:3], 0),
    "fchown": lambda do, fd, user, group, *_: do.chown(fd, 0, user, group, 0),
    "lchown": lambda do, *given: do.chown(_HERE, *given[:3], NOFOLLOW),
    "fchownat": lambda do, *given: do.chown(*given[:5]),
    "utimensat": lambda do, *given: do.utime(*given[:4]),
    **{name: lambda do, path, *_: do.xattr(path) for name in ("setxattr", "lsetxattr", "removexattr")},
    "access": lambda do, *given: do.access(_HERE, *given[:2]),
    "faccessat": lambda do, *given: do.access(*given[:3]),
    "faccessat2": lambda do, *given: do.access(*given[:3]),
}


@contextmanager
def brokering(rights: Rights) -> Iterator[tuple[bytes, int]]:
    """Yield what `Launch.notify` takes, and answer the calls of that launch."""
    when = {"access": (1, os.W_OK), "faccessat": (2, os.W_OK), "faccessat2": (2, os.W_OK)}
    if rights.readable is None:
        when |= {"open": (1, WRITING), "openat": (2, WRITING)}
    ours, theirs = socket.socketpair()
    with theirs:
        threading.Thread(target=_serve, args=(ours, rights), name="broker", daemon=True).start()
        yield notifying_filter({name: when.get(name) for name in (*_CALLS, "connect")}), theirs.fileno()


def _serve(channel: socket.socket, rights: Rights) -> None:
    with channel, ExitStack() as held:
        # This thread alone takes the server's umask, and gives up what root may do beyond its own files.
        checked(libc.unshare(_CLONE_FS))
        checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))
        # If a signal interrupts our answer to `open`, the kernel gives the caller 0 for its descriptor.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # Two servers may share a folder, and one must not change it between the other's check and act.
        turn, root = os.open(state_root(), os.O_RDONLY), None
        held.callback(os.close, turn)
        for listener in socket.recv_fds(channel, 1, 1)[1]:
            held.callback(os.close, listener)
            for call in calls(listener):
                fcntl.flock(turn, fcntl.LOCK_EX)
                with ExitStack() as opened, _answering_errors(call):
                    if root is None:
                        root = os.open(f"/proc/{call.pid}/root", os.O_PATH)
                        held.callback(os.close, root)
                    resolver = Resolver(call, root, rights.mounts, opened)
                    if call.name == "connect":
                        connect(call, resolver, rights)
                    elif not _CALLS[call.name](Operation(call, resolver, rights), *call.arguments):
                        call.answer()
                fcntl.flock(turn, fcntl.LOCK_UN)


@contextmanager
def _answering_errors(call: Call) -> Iterator[None]:
    try:
        yield
    except NotOurs:
        call.leave_to_kernel()
    except OSError as error:
        call.answer(error.errno or errno.EIO)
    except Exception:
        # Without our listener, the server could install its own and let its calls through.
        call.answer(errno.EINVAL)


def require_listener() -> None:
    """Try on a thread that ends at once, so that the filter ends with it."""
    with ThreadPoolExecutor(1) as thread:
        try:
            os.close(thread.submit(seccomp.install, notifying_filter({}), listen=True).result())
        except OSError as error:
            raise BellglassError(
                f"guard cannot listen to system calls ({error.strerror}). The kernel allows one seccomp listener",
                "Some containers and WSL 2 set-ups have their own: start outside those",
            ) from None
