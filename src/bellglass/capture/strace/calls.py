"""What each traced system call means."""

import re
from collections.abc import Callable
from typing import TypeVar

from bellglass.capture.activity import Activity, Call
from bellglass.capture.strace.syntax import Syscall, descriptor, split_arguments, string, strings, unescape

T = TypeVar("T")

_FLAG = re.compile(r"O_[A-Z]+")
_OPEN_MODE = re.compile(r"\b0[0-7]{3,6}\b")
_INET = re.compile(r'sin6?_port=htons\((\d+)\),.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"')
_UNIX = re.compile(r'sun_path=(@?)"((?:[^"\\]|\\.)*)"')
_DATA = re.compile(r'iov_base="[^"\\]*+(?:\\.[^"\\]*+)*+"')
_INODE = re.compile(r"socket:\[(\d{1,20})\]")
_BY_DESCRIPTOR = re.compile(r"/proc/[^/]+/(task/\d+/)?fd/\d|/dev/fd/\d")
_MOST_SOCKETS = 1 << 14

_SET_ID = [f"set{which}{kind}id{bits}" for which in ("", "re", "res", "fs") for kind in "ug" for bits in ("", "32")]
_PRIVILEGED = [
    *("setgroups", "setgroups32", "capset", "unshare", "setns", "chroot", "pivot_root", "mount", "umount2"),
    *("open_tree", "move_mount", "fsmount", "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"),
    *("bpf", "init_module", "finit_module", "delete_module", "kexec_load", "open_by_handle_at", "io_uring_setup"),
]


class Interpreter:
    """Turns calls into `Activity`. Each method takes the call, and its arguments as strace printed them."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._datagram: dict[object, bool] = {}
        self._bound: dict[object, str] = {}

    def interpret(self, call: Call, syscall: Syscall) -> None:
        self._syscall = syscall
        method, leading = _MEANINGS[syscall.name]
        arguments = split_arguments(syscall.arguments)
        if leading:
            arguments = [part for index, text in enumerate(arguments) for part in _with_base(index in leading, text)]
        method(self, call, *arguments, *[""] * (6 - len(arguments)))

    def _base(self, call: Call, argument: str) -> str:
        fd, path = descriptor(argument)
        if fd is not None:
            return path or call.task.files.get(fd, "")
        if path:
            call.task.cwd = path
        return call.task.cwd

    def _path(self, call: Call, base: str, argument: str, follow: bool = True) -> str:
        name = string(argument)
        if name is None and not call.error:
            self._activity.gaps.add("unreadable-argument", "the recorder could not read a call's arguments")
        return self._activity.path(call, name or "", self._base(call, base), follow)

    def _path_or_fd(self, call: Call, base: str, name: str, flags: str) -> str:
        if name == "NULL" or (name == '""' and "AT_EMPTY_PATH" in flags):
            return self._base(call, base)
        return self._path(call, base, name, "AT_SYMLINK_NOFOLLOW" not in flags)

    def open(self, call: Call, base: str, name: str, flags: str, mode: str, *_: str) -> None:
        names = ("O_WRONLY", "O_CREAT", "O_TRUNC") if call.syscall == "creat" else _FLAG.findall(flags)
        path = self._syscall.note
        if path:
            self._base(call, base)
        else:
            path = self._path(call, base, name, "O_NOFOLLOW" not in names)
            if not call.error and _BY_DESCRIPTOR.match(path):
                self._activity.gaps.add("unresolved-path", "a file was used by a name whose real path is not known")
        bits = _OPEN_MODE.search(f"{flags} {mode}") if "O_CREAT" in names else None
        self._activity.opened(call, path, names, self._syscall.value, int(bits[0], 8) if bits else 0)

    def execute(self, call: Call, base: str, name: str, argv: str, _env: str, flags: str, *_: str) -> None:
        arguments, whole = strings(argv)
        if not whole and not call.error:
            self._activity.gaps.add("cut-arguments", "a command line was recorded only in part")
        path = self._path_or_fd(call, base, name, flags)
        # We do not see descriptors duplicated, so a program run through one may be any file, or none.
        unresolved = name == '""' and not descriptor(base)[1] and not self._activity.context.imported
        by_descriptor = unresolved or bool(_BY_DESCRIPTOR.search(name))
        nameless = not call.error and (not path or "(deleted)" in base or by_descriptor)
        self._activity.executed(call, path, arguments, nameless)

    def clone(self, call: Call, *_: str) -> None:
        flags = re.findall(r"CLONE_[A-Z_]+", self._syscall.arguments)
        if unusual := [flag for flag in flags if flag in ("CLONE_UNTRACED", "CLONE_NEWUSER")]:
            if "CLONE_UNTRACED" in unusual:
                self._activity.used_privilege(call, "CLONE_UNTRACED")
            else:
                self._activity.add(call, "privilege", f"{call.syscall}(CLONE_NEWUSER)")
        self._activity.spawned(call, self._syscall.value, "CLONE_THREAD" in flags)

    def chdir(self, call: Call, base: str, name: str, *_: str) -> None:
        if not call.error:
            call.task.cwd = self._path_or_fd(call, base, name or "NULL", "")

    def memfd(self, call: Call, name: str, *_: str) -> None:
        if not call.error:
            call.task.files[self._syscall.value] = f"/memfd:{string(name) or ''}"

    def truncate(self, call: Call, base: str, name: str, *_: str) -> None:
        self._activity.add(call, "write", self._path(call, base, name), flags=("truncate",))

    def mknod(self, call: Call, base: str, name: str, *_: str) -> None:
        self._activity.add(call, "write", self._path(call, base, name, False), flags=("create",))

    def mkdir(self, call: Call, base: str, name: str, mode: str, *_: str) -> None:
        self._activity.made_folder(call, self._path(call, base, name, False), _mode(mode))

    def touch(self, call: Call, base: str, name: str, *rest: str) -> None:
        flags = "AT_SYMLINK_NOFOLLOW" if call.syscall.startswith("l") else "".join(rest[1:])
        self._activity.add(call, "write", self._path_or_fd(call, base, name, flags), flags=("metadata",))

    def chmod(self, call: Call, base: str, name: str, mode: str, flags: str, *_: str) -> None:
        if call.syscall == "fchmod":
            name, mode = "NULL", name
        self._activity.changed_mode(call, self._path_or_fd(call, base, name, flags), _mode(mode))

    def delete(self, call: Call, base: str, name: str, flags: str, *_: str) -> None:
        directory = call.syscall == "rmdir" or "AT_REMOVEDIR" in flags
        self._activity.deleted(call, self._path(call, base, name, False), directory)

    def rename(self, call: Call, base: str, name: str, new_base: str, new_name: str, flags: str, *_: str) -> None:
        old, new = self._path(call, base, name, False), self._path(call, new_base, new_name, False)
        self._activity.renamed(call, old, new, "RENAME_EXCHANGE" in flags)

    def link(self, call: Call, base: str, name: str, new_base: str, new_name: str, flags: str, *_: str) -> None:
        old = self._path_or_fd(call, base, name, flags if "SYMLINK_FOLLOW" in flags else f"{flags}|AT_SYMLINK_NOFOLLOW")
        if not call.error and (not old or old.startswith("/proc/")):
            self._activity.gaps.add("unresolved-path", "a file was used by a name whose real path is not known")
        self._activity.linked(call, old, self._path(call, new_base, new_name, False))

    def symlink(self, call: Call, target: str, base: str, name: str, *_: str) -> None:
        self._activity.symlinked(call, self._path(call, base, name, False), string(target) or "")

    def socket(self, call: Call, _family: str, kind: str, *_: str) -> None:
        if not call.error:
            key = self._syscall.note or (call.task.pid, self._syscall.value)
            _remember(self._datagram, key, "SOCK_STREAM" not in kind and "SOCK_SEQPACKET" not in kind)
            call.task.files.pop(self._syscall.value, None)

    def connect(self, call: Call, socket: str, address: str, *_: str) -> None:
        self._use_socket(call, "connect", socket, self._address(call, address))

    def send(self, call: Call, socket: str, message: str, _size: str, _flags: str, address: str, *_: str) -> None:
        """Only a send that names its destination is news. The gateway has the data."""
        named = [address] if call.syscall == "sendto" else _DATA.sub("", message).split("msg_name=")[1:]
        for place in dict.fromkeys(self._address(call, text) for text in named if text.startswith("{")):
            self._use_socket(call, "connect", socket, place)

    def bind(self, call: Call, socket: str, address: str, *_: str) -> None:
        key, place = _socket_key(call, socket), self._address(call, address)
        if call.error or (self._datagram.get(key) and not place.endswith(":0")):
            self._use_socket(call, "listen", socket, place)
        else:
            _remember(self._bound, key, place)

    def listen(self, call: Call, socket: str, *_: str) -> None:
        self._use_socket(call, "listen", socket, self._bound.pop(_socket_key(call, socket), "0.0.0.0:0"))

    def _use_socket(self, call: Call, action: str, socket: str, address: str) -> None:
        if address:
            inode = _INODE.search(socket)
            udp = not address.startswith("unix:") and self._datagram.get(_socket_key(call, socket), "<UDP" in socket)
            self._activity.used_socket(call, action, address, udp, int(inode[1]) if inode else 0)

    def _address(self, call: Call, text: str) -> str:
        if text.startswith("{sa_family=AF_INET") and (inet := _INET.search(text)):
            return f"[{inet[2]}]:{inet[1]}" if ":" in inet[2] else f"{inet[2]}:{inet[1]}"
        if text.startswith("{sa_family=AF_UNIX") and (unix := _UNIX.search(text)):
            name = unescape(unix[2])
            return f"unix:@{name}" if unix[1] else f"unix:{self._activity.path(call, name)}"
        if text.startswith("{sa_family=AF_VSOCK"):
            return "vsock:" + ":".join(re.findall(r"svm_(?:cid|port)=(\w+)", text))
        if text.startswith("0x") and not call.error:
            self._activity.gaps.add("unreadable-argument", "the recorder could not read a call's arguments")
        return ""

    def set_id(self, call: Call, *_: str) -> None:
        # A namespace maps one user, so a call that succeeds there can only have named the ids it already had.
        unchanged = not call.error and not self._activity.context.imported
        self._activity.used_privilege(call, self._syscall.arguments, unchanged)

    def seccomp(self, call: Call, _operation: str, flags: str, program: str, *_: str) -> None:
        # libseccomp probes for the flag with no filter.
        if "NEW_LISTENER" in flags and program != "NULL":
            self._activity.used_privilege(call, "SECCOMP_FILTER_FLAG_NEW_LISTENER")

    def privileged(self, call: Call, *_: str) -> None:
        # Addresses differ from run to run and say nothing.
        self._activity.used_privilege(call, re.sub(r"0x[\da-f]{6,}", "...", self._syscall.arguments[:200]))


def _mode(argument: str) -> int:
    bits = re.search(r"[0-7]{1,7}$", argument[-8:])
    return int(bits[0], 8) if bits else 0


def _with_base(implied: bool, argument: str) -> tuple[str, ...]:
    return ("AT_FDCWD", argument) if implied else (argument,)


def _socket_key(call: Call, socket: str) -> object:
    fd, note = descriptor(socket)
    return note or (call.task.pid, fd)


def _remember(table: dict[object, T], key: object, value: T) -> None:
    if len(table) >= _MOST_SOCKETS:
        del table[next(iter(table))]
    table[key] = value


# Calls, their meaning, and which of their arguments are paths that lack the directory descriptor of the *at form.
_TABLE: list[tuple[str, Callable[..., None], tuple[int, ...]]] = [
    ("open creat", Interpreter.open, (0,)),
    ("openat openat2", Interpreter.open, ()),
    ("execve", Interpreter.execute, (0,)),
    ("execveat", Interpreter.execute, ()),
    ("clone clone3 fork vfork", Interpreter.clone, ()),
    ("chdir", Interpreter.chdir, (0,)),
    ("fchdir", Interpreter.chdir, ()),
    ("memfd_create", Interpreter.memfd, ()),
    ("truncate truncate64", Interpreter.truncate, (0,)),
    ("mknod", Interpreter.mknod, (0,)),
    ("mknodat", Interpreter.mknod, ()),
    ("mkdir", Interpreter.mkdir, (0,)),
    ("mkdirat", Interpreter.mkdir, ()),
    ("chown lchown chown32 lchown32 utime utimes setxattr lsetxattr", Interpreter.touch, (0,)),
    ("fchownat utimensat", Interpreter.touch, ()),
    ("chmod", Interpreter.chmod, (0,)),
    ("fchmod fchmodat fchmodat2", Interpreter.chmod, ()),
    ("unlink rmdir", Interpreter.delete, (0,)),
    ("unlinkat", Interpreter.delete, ()),
    ("rename", Interpreter.rename, (0, 1)),
    ("renameat renameat2", Interpreter.rename, ()),
    ("link", Interpreter.link, (0, 1)),
    ("linkat", Interpreter.link, ()),
    ("symlink", Interpreter.symlink, (1,)),
    ("symlinkat", Interpreter.symlink, ()),
    ("socket", Interpreter.socket, ()),
    ("connect", Interpreter.connect, ()),
    ("sendto sendmsg sendmmsg", Interpreter.send, ()),
    ("bind", Interpreter.bind, ()),
    ("listen", Interpreter.listen, ()),
    ("seccomp", Interpreter.seccomp, ()),
    (" ".join(_SET_ID), Interpreter.set_id, ()),
    (" ".join(_PRIVILEGED), Interpreter.privileged, ()),
]
_MEANINGS = {name: (method, leading) for names, method, leading in _TABLE for name in names.split()}
TRACED = _MEANINGS.keys()
