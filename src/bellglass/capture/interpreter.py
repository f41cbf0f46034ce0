"""What each action of the table of system calls means. It is the same for every recorder."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from bellglass.capture import abi
from bellglass.capture.activity import Activity, Call
from bellglass.capture.syscalls import SYSCALLS, Signature

Raw = TypeVar("Raw")
K = TypeVar("K")
V = TypeVar("V")
_MOST_SOCKETS = 1 << 14


class Socket(NamedTuple):
    key: object
    """The same in every call on this socket."""
    datagram: bool
    inode: int = 0


def remember(table: dict[K, V], key: K, value: V, most: int = _MOST_SOCKETS) -> None:
    """Add to a table that the subject could otherwise grow without end. The oldest entry makes room."""
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


class Interpreter(ABC, Generic[Raw]):
    """Turns one call at a time into `Activity`. A subclass says how to read arguments from its recorder's `Raw`."""

    call: Call
    signature: Signature
    raw: Raw

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.gaps = activity.gaps
        self._bound: dict[object, str] = {}
        self.actions: dict[str, Callable[[], None]] = {
            "open": self.open,
            "truncate": lambda: self._write(self.file(), "truncate"),
            "mknod": lambda: self._write(self.file(follow=False), "create"),
            "touch": lambda: self._write(self.file(self.follows()), "metadata"),
            "mkdir": self.mkdir,
            "chmod": lambda: activity.changed_mode(self.call, self.file(self.follows()), self.number("mode")),
            "delete": self.delete,
            "rename": self.rename,
            "link": self.link,
            "symlink": self.symlink,
            "exec": self.execute,
            "clone": self.clone,
            "connect": self.connect,
            "send": self.send,
            "bind": self.bind,
            "listen": self.listen,
            "set_id": self.set_id,
            "seccomp": self.seccomp,
            "privilege": lambda: activity.used_privilege(self.call, self.shown()),
        }

    def interpret(self, call: Call, raw: Raw) -> None:
        self.call, self.signature, self.raw = call, SYSCALLS[call.syscall], raw
        self.actions[self.signature.action]()

    @abstractmethod
    def number(self, role: str) -> int: ...

    @abstractmethod
    def file(self, follow: bool = True) -> str:
        """Return the real path of the one file that the call is about, be it named or given as a descriptor."""

    @abstractmethod
    def entry(self, new: bool = False) -> str:
        """Return the real path of `path`, or of `new_path`, as a name to make or remove. A link is not followed."""

    @abstractmethod
    def target(self) -> str: ...

    @abstractmethod
    def socket(self) -> Socket: ...

    @abstractmethod
    def address(self) -> str:
        """Return the socket address, in the form of `abi.socket_address`."""

    @abstractmethod
    def shown(self) -> str:
        """Return the arguments of a privileged call, for its event."""

    # Each recorder is told something else about these: by the kernel, or only by the arguments.
    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def execute(self) -> None: ...

    @abstractmethod
    def clone(self) -> None: ...

    def flag(self, bit: int) -> bool:
        return bool(self.number("flags") & bit)

    def follows(self) -> bool:
        return not self.flag(abi.AT_SYMLINK_NOFOLLOW)

    def renamed(self) -> tuple[str, str, bool]:
        """Return the old name, the new one, and whether they were exchanged."""
        return self.entry(), self.entry(new=True), self.flag(abi.RENAME_EXCHANGE)

    def linked(self) -> tuple[str, str]:
        return self.file(self.flag(abi.AT_SYMLINK_FOLLOW)), self.entry(new=True)

    def keeps_ids(self) -> bool:
        # A namespace maps one user, so a call that succeeds there can only have named the ids it already had.
        return not self.activity.context.imported

    def describe(self, texts: Iterable[str]) -> str:
        """Return `shown` for a recorder that has only a call's numbers, and the names that it was given."""
        if self.signature.action == "set_id":
            return ", ".join(str(abi.signed(self.number(role))) for role in self.signature.roles)
        if "namespaces" in self.signature.roles:
            return "|".join(name for name, bit in abi.NAMESPACES.items() if self.number("namespaces") & bit)
        return ", ".join(f'"{text}"' for text in texts)[:200]

    def _write(self, path: str, flag: str) -> None:
        self.activity.add(self.call, "write", path, flags=(flag,))

    def mkdir(self) -> None:
        path, private = self.entry(), self.number("mode") & 0o7777 == 0o700
        if self.call.error != "EEXIST":
            self.activity.add(self.call, "mkdir", path, flags=("private",) if private else ())

    def delete(self) -> None:
        path = self.entry()
        if not self.call.error:
            self.activity.links.remove(path)
        self.activity.add(self.call, "delete", path, flags=("directory",) if self.flag(abi.AT_REMOVEDIR) else ())

    def rename(self) -> None:
        old, new, exchange = self.renamed()
        if not self.call.error:
            self.activity.links.rename(old, new, exchange)
        self.activity.add(self.call, "rename", old, target=new, flags=("exchange",) if exchange else ())

    def link(self) -> None:
        old, new = self.linked()
        if not self.call.error and (target := self.activity.links.target(old)):
            self.activity.links.create(new, target)
        self.activity.add(self.call, "link", old, target=new)

    def symlink(self) -> None:
        path, target = self.entry(new=True), self.target()
        real = self.activity.links.resolve(posixpath.dirname(path), target)
        if not self.call.error:
            self.activity.links.create(path, target)
        self.activity.add(self.call, "symlink", path, target=real)

    def connect(self) -> None:
        self.use_socket("connect", self.real_address(self.address()))

    def send(self) -> None:
        """Only a send that names its destination is news. The gateway has the data."""
        self.connect()

    def bind(self) -> None:
        socket, address = self.socket(), self.real_address(self.address())
        if self.call.error or (socket.datagram and not address.endswith(":0")):
            self.use_socket("listen", address)
        else:
            remember(self._bound, socket.key, address)

    def listen(self) -> None:
        self.use_socket("listen", self._bound.pop(self.socket().key, "0.0.0.0:0"))

    def real_address(self, address: str) -> str:
        named = address.startswith("unix:") and not address.startswith("unix:@")
        return f"unix:{self.activity.path(self.call, address[5:])}" if named else address

    def use_socket(self, action: str, address: str) -> None:
        if address:
            _, datagram, inode = self.socket()
            flags = ("udp",) if datagram and not address.startswith("unix:") else ()
            self.activity.add(self.call, action, address, flags=flags, detail={"inode": inode} if inode else None)

    def set_id(self) -> None:
        self.activity.used_privilege(self.call, self.shown(), not self.call.error and self.keeps_ids())

    def adds_listener(self) -> bool:
        # libseccomp probes for the flag with no filter.
        return self.flag(abi.NEW_LISTENER) and bool(self.number("filter"))

    def seccomp(self) -> None:
        # Unlike a tracer, the kernel's own recorders still see the calls that a listener lets through: no gap.
        if self.adds_listener():
            self.activity.add(self.call, "privilege", "seccomp(SECCOMP_FILTER_FLAG_NEW_LISTENER)")
