"""Making, on a server's behalf, the changes to real files that its profile allows.

Neither a mount nor Landlock can refuse a name that does not exist yet. So the granted folders are mounted read-only,
and seccomp hands each change to us. We judge our own copy of its arguments and carry it out ourselves, one at a time.
A call that we leave to the kernel meets the read-only mount, so misleading us gains nothing.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import stat
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from bellglass.errors import BellglassError
from bellglass.guard.files.protected import Access, link_target
from bellglass.guard.files.resolve import Place, Resolver
from bellglass.guard.files.state import state_root
from bellglass.guard.log import Denials
from bellglass.sandbox.kernel import seccomp
from bellglass.sandbox.kernel.notify import AT_FDCWD, Call, calls, checked, libc, notifying_filter
from bellglass.sandbox.protocol import Mount
from bellglass.sandbox.system import IDS
from bellglass.spec.profile import SYSTEM, covers

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NOFOLLOW, _REMOVEDIR, _FOLLOW = 0x100, 0x200, 0x400
_NOREPLACE, _EXCHANGE = 1, 2
_CLONE_FS = 0x200
_CAPABILITY_VERSION = 0x20080522
_SOCKADDR_MAX = 128

# Each call as the most general of its family: a name for the method, and its arguments.
_HERE = AT_FDCWD
_CALLS: dict[str, Callable[..., tuple[object, ...]]] = {
    "open": lambda path, flags, mode, *_: ("open", _HERE, path, flags, mode),
    "creat": lambda path, mode, *_: ("open", _HERE, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode),
    "openat": lambda *given: ("open", *given[:4]),
    "mkdir": lambda *given: ("mkdir", _HERE, *given[:2]),
    "mkdirat": lambda *given: ("mkdir", *given[:3]),
    "unlink": lambda path, *_: ("unlink", _HERE, path, 0),
    "rmdir": lambda path, *_: ("unlink", _HERE, path, _REMOVEDIR),
    "unlinkat": lambda *given: ("unlink", *given[:3]),
    "rename": lambda old, new, *_: ("rename", _HERE, old, _HERE, new, 0),
    "renameat": lambda *given: ("rename", *given[:4], 0),
    "renameat2": lambda *given: ("rename", *given[:5]),
    "link": lambda old, new, *_: ("link", _HERE, old, _HERE, new, 0),
    "linkat": lambda *given: ("link", *given[:5]),
    "symlink": lambda target, path, *_: ("symlink", target, _HERE, path),
    "symlinkat": lambda *given: ("symlink", *given[:3]),
    "truncate": lambda *given: ("truncate", *given[:2]),
    "chmod": lambda *given: ("chmod", _HERE, *given[:2], 0),
    "fchmod": lambda fd, mode, *_: ("chmod", fd, 0, mode, 0),
    "fchmodat": lambda *given: ("chmod", *given[:3], 0),
    "fchmodat2": lambda *given: ("chmod", *given[:4]),
    "chown": lambda *given: ("chown", _HERE, *given[:3], 0),
    "fchown": lambda fd, user, group, *_: ("chown", fd, 0, user, group, 0),
    "lchown": lambda *given: ("chown", _HERE, *given[:3], _NOFOLLOW),
    "fchownat": lambda *given: ("chown", *given[:5]),
    "utimensat": lambda *given: ("utime", *given[:4]),
    **{name: lambda path, *_: ("xattr", path) for name in ("setxattr", "lsetxattr", "removexattr")},
    "access": lambda *given: ("access", _HERE, *given[:2]),
    "faccessat": lambda *given: ("access", *given[:3]),
    "faccessat2": lambda *given: ("access", *given[:3]),
    "connect": lambda *given: ("connect", *given[:3]),
}


class _NotOurs(Exception):
    """The call is about the sandbox's own files, or the kernel will refuse it by itself."""


class Broker:
    def __init__(
        self,
        access: Access,
        mounts: Sequence[Mount],
        denials: Denials,
        readable: Sequence[str] | None,
        scratch: Sequence[str],
    ) -> None:
        """If Landlock lets the server read only `readable`, we open all else for it, in `scratch` too."""
        self._rules, self._mounts, self._denials = access, mounts, denials
        self._readable, self._scratch = readable, scratch
        self._sources = [os.path.realpath(mount.source) for mount in mounts]
        self._opened = ExitStack()
        self._has_root = False

    @contextmanager
    def serving(self) -> Iterator[tuple[bytes, int]]:
        """Yield what `Launch.notify` takes, and answer the calls of that launch."""
        when = {"access": (1, os.W_OK), "faccessat": (2, os.W_OK), "faccessat2": (2, os.W_OK)}
        if self._readable is None:
            when |= {"open": (1, _WRITING), "openat": (2, _WRITING)}
        ours, theirs = socket.socketpair()
        with theirs:
            threading.Thread(target=self._serve, args=(ours,), name="broker", daemon=True).start()
            yield notifying_filter({name: when.get(name) for name in _CALLS}), theirs.fileno()

    def _serve(self, channel: socket.socket) -> None:
        with channel, ExitStack() as held:
            # This thread alone takes the server's umask, and gives up what root may do beyond its own files.
            checked(libc.unshare(_CLONE_FS))
            checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))
            # If a signal interrupts our answer to `open`, the kernel gives the caller 0 for its descriptor.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            # Two servers may share a folder, and one must not change it between the other's check and act.
            turn = os.open(state_root(), os.O_RDONLY)
            held.callback(os.close, turn)
            for listener in socket.recv_fds(channel, 1, 1)[1]:
                held.callback(os.close, listener)
                for call in calls(listener):
                    fcntl.flock(turn, fcntl.LOCK_EX)
                    self._answer(call, held)
                    fcntl.flock(turn, fcntl.LOCK_UN)

    def _answer(self, call: Call, held: ExitStack) -> None:
        method, *arguments = _CALLS[call.name](*call.arguments)
        with self._opened:
            try:
                if not self._has_root:
                    root = os.open(f"/proc/{call.pid}/root", os.O_PATH)
                    held.callback(os.close, root)
                    self._resolver, self._has_root = Resolver(root, self._mounts, self._opened), True
                # A method that has answered the call itself returns true.
                if not getattr(self, f"_{method}")(call, *arguments):
                    call.answer()
            except _NotOurs:
                call.leave_to_kernel()
            except OSError as error:
                call.answer(error.errno or errno.EIO)
            except Exception:
                # Without our listener, the server could install its own and let its calls through.
                call.answer(errno.EINVAL)

    def _find(self, call: Call, folder: int, address: int, follow: bool) -> Place:
        """With no address, the call is about the descriptor `folder` itself."""
        path = ""
        try:
            if address and not (given := call.path(address)):
                raise _NotOurs
            if not address and not os.statvfs(f"/proc/{call.pid}/fd/{folder}").f_flag & os.ST_RDONLY:
                raise _NotOurs
            path = self._resolver.absolute(call, folder, given if address else "")
            return self._resolver.find(path, follow)
        except OSError:
            self._denials.unreachable("write", path)
            raise _NotOurs from None

    def _entry(self, call: Call, folder: int, address: int, kind_of: Place | None = None) -> Place:
        """Find a name to take out of its folder. Only a folder's may end in a slash, or else the kernel refuses."""
        place, given = self._find(call, folder, address, False), call.path(address)
        if given.rstrip("/").rpartition("/")[2] in (".", ".."):
            raise _NotOurs
        if given.endswith("/") and place.real:
            moved = kind_of or place
            if not stat.S_ISDIR(os.lstat(moved.name, dir_fd=moved.folder).st_mode):
                raise OSError(errno.ENOTDIR, "it is not a folder")
        return place

    def _changeable(self, place: Place, creating: bool = False) -> tuple[int, str]:
        """Return the host's folder and name for a place that the server may change."""
        if place.real is None or not self._rules.is_granted_for_writing(place.real):
            if place.real or not covers((*self._scratch, "/dev", "/proc"), place.path):
                self._denials.unreachable("write", place.path)
            raise _NotOurs
        folder, name = self._resolver.on_host(place.real)
        status = _status(folder, name)
        if creating and status:
            raise OSError(errno.EEXIST, "it exists")
        if not self._rules.may_change(place.real, status):
            raise self._refusal("write", place.real)
        return folder, name

    def _refusal(self, key: str, real: str) -> OSError:
        self._denials.protected(key, real, self._rules.is_fixed(real))
        return OSError(errno.EACCES, "it is protected")

    def _open(self, call: Call, at: int, address: int, flags: int, mode: int) -> bool:
        flags, writing = ctypes.c_int(flags).value, flags & _WRITING
        follow = not (flags & os.O_NOFOLLOW or (flags & os.O_CREAT and flags & os.O_EXCL))
        if flags & os.O_TMPFILE == os.O_TMPFILE and self._find(call, at, address, True).real:
            raise OSError(errno.EOPNOTSUPP, "programs then make a file with a name")
        if flags & os.O_PATH or (writing and flags & os.O_DIRECTORY):
            raise _NotOurs
        path = ""
        try:
            path = self._resolver.absolute(call, at, given := call.path(address))
            flags |= os.O_DIRECTORY * given.endswith("/")
            natively = ("/dev/null",) if writing else self._readable or ()
            if not given or (writing and given.endswith("/")) or (covers(natively, path) and "/../" not in path):
                raise _NotOurs
            place = self._resolver.find(path, follow)
        except OSError:
            self._denials.unreachable("write" if writing else "read", path)
            raise _NotOurs from None
        if (
            self._readable is not None
            and self._is_private(place)
            and (not writing or covers(self._scratch, place.path))
        ):
            folder, name = place.folder, place.name
        else:
            folder, name = self._changeable(place) if writing else self._to_read(place)
        status = _status(folder, name)
        if status and stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            # Opening a pipe would hold up every other call, and one in a real folder leads to a program of the host.
            raise self._refusal("write", place.real) if place.real else _NotOurs
        if flags & os.O_CREAT and not status:
            os.umask(int(call.status("Umask"), 8))
        try:
            fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NOCTTY | os.O_NONBLOCK, mode & 0o777, dir_fd=folder)
        except FileNotFoundError:
            self._denials.unreachable("write" if writing else "read", place.path)
            raise
        self._opened.callback(os.close, fd)
        if folder != place.folder and stat.S_ISDIR(os.fstat(fd).st_mode):
            raise OSError(errno.EISDIR, "a descriptor of a host folder would lead out")
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        call.answer_with(fd, bool(flags & os.O_CLOEXEC))
        return True

    def _is_private(self, place: Place) -> bool:
        if place.real or covers(SYSTEM, place.path):
            return False
        status = _status(place.folder, place.name)
        if status is None:
            return not os.statvfs(place.folder).f_flag & os.ST_RDONLY
        # The file's own mount counts: a server can rename the folder above a granted one, if that is in /tmp.
        return not os.statvfs(self._handle(place)).f_flag & os.ST_RDONLY

    def _handle(self, place: Place) -> int:
        fd = os.open(place.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=place.folder)
        self._opened.callback(os.close, fd)
        return fd

    def _to_read(self, place: Place) -> tuple[int, str]:
        if place.real is None:
            raise _NotOurs
        folder, name = self._resolver.on_host(place.real)
        status = os.lstat(name, dir_fd=folder)
        if not self._rules.may_read(place.real, status):
            raise self._refusal("read", place.real)
        if stat.S_ISREG(status.st_mode) and self._rules.may_change(place.real, status):
            return folder, name
        # Anything else is opened through the read-only mount, so that its descriptor can change nothing.
        in_real_folder = os.statvfs(place.folder).f_flag & os.ST_RDONLY
        if in_real_folder and not os.path.samestat(status, os.lstat(place.name, dir_fd=place.folder)):
            raise _NotOurs
        return place.folder, place.name

    def _mkdir(self, call: Call, at: int, address: int, mode: int) -> None:
        place = self._find(call, at, address, False)
        if _status(place.folder, place.name):
            raise _NotOurs
        folder, name = self._changeable(place)
        os.umask(int(call.status("Umask"), 8))
        os.mkdir(name, mode & 0o7777, dir_fd=folder)

    def _unlink(self, call: Call, at: int, address: int, flags: int) -> None:
        place = self._entry(call, at, address)
        if place.real and not _status(place.folder, place.name):
            raise OSError(errno.ENOENT, "it is not there")
        if flags & _REMOVEDIR and place.real and place.name == ".git" and os.listdir(place.real):
            raise OSError(errno.ENOTEMPTY, "git gc tries this, and it is no denial to log")
        folder, name = self._changeable(place)
        self._refuse_mounted(place)
        (os.rmdir if flags & _REMOVEDIR else os.unlink)(name, dir_fd=folder)

    def _refuse_mounted(self, place: Place) -> None:
        if any(covers([str(place.real)], source) for source in self._sources):
            raise OSError(errno.EBUSY, "it is mounted")

    def _rename(self, call: Call, old_at: int, old_address: int, new_at: int, new_address: int, flags: int) -> None:
        old = self._entry(call, old_at, old_address)
        new = self._entry(call, new_at, new_address, old)
        if bool(old.real) != bool(new.real) or flags & ~(_NOREPLACE | _EXCHANGE):
            raise _NotOurs
        (old_folder, old_name), (new_folder, new_name) = self._changeable(old), self._changeable(new)
        self._refuse_mounted(old)
        self._refuse_mounted(new)
        self._check_move(str(old.real), str(new.real))
        if flags & _EXCHANGE:
            self._check_move(str(new.real), str(old.real))
        checked(libc.renameat2(old_folder, os.fsencode(old_name), new_folder, os.fsencode(new_name), flags))

    def _check_move(self, old: str, new: str) -> None:
        """A folder brings all that is in it, so each file is judged under both of its names."""
        waiting = [(old, new)]
        while waiting:
            old, new = waiting.pop()
            status = os.lstat(old)
            for path in (old, new):
                if not self._rules.may_change(path, status):
                    raise self._refusal("write", path)
            if stat.S_ISDIR(status.st_mode):
                waiting += [(f"{old}/{name}", f"{new}/{name}") for name in os.listdir(old)]
            elif stat.S_ISLNK(status.st_mode):
                self._check_link(new, os.readlink(old))

    def _check_link(self, real: str, target: str) -> None:
        if not self._rules.may_link(real, target):
            self._denials.link(real, link_target(real, target) or target)
            raise OSError(errno.EACCES, "the link leads to what is not granted")

    def _link(self, call: Call, old_at: int, old_address: int, new_at: int, new_address: int, flags: int) -> None:
        old = self._find(call, old_at, old_address, bool(flags & _FOLLOW))
        new = self._find(call, new_at, new_address, False)
        if not (old.real and new.real and self._rules.may_change(old.real)):
            # As between two file systems, so that programs make a copy instead.
            raise OSError(errno.EXDEV, "it may only be copied") if old.real else _NotOurs
        (old_folder, old_name), (new_folder, new_name) = self._changeable(old), self._changeable(new, creating=True)
        self._check_move(old.real, new.real)
        os.link(old_name, new_name, src_dir_fd=old_folder, dst_dir_fd=new_folder, follow_symlinks=False)

    def _symlink(self, call: Call, target_address: int, at: int, address: int) -> None:
        place = self._find(call, at, address, False)
        folder, name = self._changeable(place, creating=True)
        self._check_link(str(place.real), target := call.path(target_address))
        os.symlink(target, name, dir_fd=folder)

    def _truncate(self, call: Call, address: int, length: int) -> None:
        folder, name = self._changeable(self._find(call, _HERE, address, True))
        os.truncate(f"/proc/self/fd/{self._handle(Place('', folder, name, None))}", length)

    def _chmod(self, call: Call, at: int, address: int, mode: int, flags: int) -> None:
        if mode & stat.S_ISUID:
            # Before the path is looked at, since the kernel would do it through a descriptor that we gave out.
            raise OSError(errno.EPERM, "anyone on the host could run it as the user")
        folder, name = self._changeable(self._find(call, at, address, not flags & _NOFOLLOW))
        handle = self._handle(Place("", folder, name, None))
        kind = stat.S_IFMT(os.fstat(handle).st_mode)
        if kind == stat.S_IFLNK:
            raise OSError(errno.EOPNOTSUPP, "a link has no mode")
        if kind == stat.S_IFDIR and ~mode & (stat.S_IRUSR | stat.S_IXUSR):
            raise OSError(errno.EPERM, "the next start could not search it")
        os.chmod(f"/proc/self/fd/{handle}", mode & 0o7777)

    def _chown(self, call: Call, at: int, address: int, user: int, group: int, flags: int) -> None:
        folder, name = self._changeable(self._find(call, at, address, not flags & _NOFOLLOW))
        os.lstat(name, dir_fd=folder)
        if not {ctypes.c_int(user).value, ctypes.c_int(group).value} <= {-1, IDS["agent"]}:
            raise OSError(errno.EPERM, "the sandbox has one user")

    def _utime(self, call: Call, at: int, address: int, times: int, flags: int) -> None:
        folder, name = self._changeable(self._find(call, at, address, not flags & _NOFOLLOW))
        checked(libc.utimensat(folder, os.fsencode(name), call.read(times, 32).ljust(32) if times else None, _NOFOLLOW))

    def _xattr(self, call: Call, address: int) -> None:
        self._changeable(self._find(call, _HERE, address, False))
        raise OSError(errno.EOPNOTSUPP, "programs that copy files do without these")

    def _access(self, call: Call, at: int, address: int, mode: int) -> None:
        place = self._find(call, at, address, True)
        if not (place.real and self._rules.may_change(place.real.removesuffix("/.git"))):
            raise _NotOurs
        folder, name = self._resolver.on_host(place.real)
        checked(libc.faccessat(folder, os.fsencode(name), mode & 7, 0))

    def _connect(self, call: Call, number: int, address: int, size: int) -> bool:
        """A read-only mount does not stop `connect`, so this call is never left to the kernel."""
        with ExitStack() as held:
            fd = call.descriptor(number)
            held.callback(os.close, fd)
            peer = call.read(address, min(size & 0xFFFFFFFF, _SOCKADDR_MAX))
            family = int.from_bytes(peer[:2], "little")
            if family == socket.AF_UNIX and (path := os.fsdecode(peer[2:].partition(b"\0")[0])):
                handle = os.dup(self._socket(self._resolver.find(self._resolver.absolute(call, _HERE, path), True)))
                held.callback(os.close, handle)
                peer = peer[:2] + b"/proc/self/fd/%d\0" % handle
            elif family not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_UNSPEC):
                raise OSError(errno.EAFNOSUPPORT, "only the gateway leads out")
            # It may have to wait, and other calls must not.
            threading.Thread(target=_connect, args=(call, fd, peer, held.pop_all()), daemon=True).start()
        return True

    def _socket(self, place: Place) -> int:
        handle = self._handle(place)
        if os.statvfs(handle).f_flag & os.ST_RDONLY:
            real = place.real or place.path
            if not (self._rules.is_named(real) and os.path.samestat(os.fstat(handle), os.stat(real))):
                raise self._refusal("connect", real)
        return handle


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


def _connect(call: Call, fd: int, peer: bytes, held: ExitStack) -> None:
    with held:
        error = ctypes.get_errno() if libc.connect(fd, peer, len(peer)) else 0
    with suppress(OSError):  # The server has ended meanwhile.
        call.answer(error)


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
