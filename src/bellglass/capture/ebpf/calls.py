"""Reading a call's arguments as the eBPF programs captured them."""

import struct
from dataclasses import dataclass
from functools import lru_cache

from bellglass.capture import abi
from bellglass.capture.activity import KILLED, UNRESOLVED, Activity, Effects, open_effects
from bellglass.capture.ebpf.layout import DATAGRAM, RESOLVED, UNTRACED, Header
from bellglass.capture.interpreter import Interpreter, Socket


@dataclass(slots=True)
class Captured:
    """What came with a call. Each slot has a path that the kernel resolved, and bytes of the subject's."""

    result: int
    arguments: tuple[int, ...]
    inode: int
    device: int
    marks: int
    bases: tuple[bytes, bytes]
    texts: tuple[bytes, bytes]


@lru_cache(1 << 14)
def walked_path(names: bytes) -> str:
    """Return a path that the kernel wrote from its last name to its first, or that the tracer wrote plainly."""
    return "/" + "/".join(words(names)[::-1]) if b"\0" in names else text(names)


@lru_cache(256)
def open_meaning(flags: int, mode: int) -> tuple[Effects, bool]:
    """Return what an open does, and whether it follows a link."""
    names = tuple(abi.open_flags(abi.X86_64, flags))
    return open_effects(names, mode), "O_NOFOLLOW" not in names


def text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="surrogateescape")


def words(data: bytes) -> tuple[str, ...]:
    return tuple(data.decode(errors="surrogateescape").split("\0")[:-1])


class EbpfInterpreter(Interpreter[Captured]):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self.header = Header(0.0)
        self.actions |= {"chdir": self._chdir, "socketcall": self._socketcall}

    def number(self, role: str) -> int:
        return self.signature.argument(role, self.raw.arguments)

    def _path(self, slot: int, follow: bool) -> str:
        call, base, name = self.call, walked_path(self.raw.bases[slot]), text(self.raw.texts[slot])
        return self.activity.path(call, name, base, follow) if name else "" if call.error == "ENOENT" else base

    def file(self, follow: bool = True) -> str:
        return self._path(0, follow)

    def entry(self, new: bool = False) -> str:
        return self._path(new, False)

    def target(self) -> str:
        return text(self.raw.texts[0])

    def socket(self) -> Socket:
        return Socket(self.raw.inode, bool(self.raw.marks & DATAGRAM), self.raw.inode)

    def address(self) -> str:
        return abi.socket_address(self.raw.texts[0]) or ""

    def shown(self) -> str:
        return self.describe(text(data) for data in self.raw.texts if data)

    def open(self) -> None:
        call, signature, raw = self.call, self.signature, self.raw
        if "how" in signature.roles:
            bits, mode = struct.unpack_from("<QQ", raw.texts[1].ljust(16, b"\0"))
        else:
            bits, mode = signature.argument("flags", raw.arguments), raw.arguments[signature.roles["mode"]]
        (effects, follow), origin = open_meaning(bits & 0xFFFFFFFF, mode & 0o7777), ""
        if raw.inode or raw.marks & RESOLVED:
            path, origin = self.opened_file(raw.bases[0], raw.inode, raw.device)
        else:
            # Another thread closed the descriptor at once, so only the argument is left, and that may have changed.
            if not call.error:
                self.gaps.add(*UNRESOLVED)
            path = self.file(follow)
        self.activity.add_open(call, path, effects, raw.result, origin)

    def opened_file(self, names: bytes, inode: int, device: int) -> tuple[str, str]:
        """Return the path of a file that the kernel opened, and its first name if it is a secret that had another."""
        if names == b"\0/":
            return f"pipe:[{inode}]", ""
        path = walked_path(names)
        origin = self.header.secrets.get(inode, "") if device == self.header.device else ""
        return path, "" if origin == path else origin

    def execute(self) -> None:
        """Only one that failed comes as a call."""
        self.activity.executed(self.call, self.file(), words(self.raw.texts[1]))

    def clone(self) -> None:
        structure = int.from_bytes(self.raw.texts[0][:8], "little")
        flags = structure if "how" in self.signature.roles else self.number("flags")
        if self.raw.result and flags & abi.NAMESPACES["CLONE_NEWUSER"]:
            self.activity.add(self.call, "privilege", f"{self.call.syscall}(CLONE_NEWUSER)")
        if self.call.error:
            self.activity.spawned(self.call, 0)

    def _chdir(self) -> None:
        self.call.task.cwd = walked_path(self.raw.bases[0])

    def _socketcall(self) -> None:
        if abi.signed(self.number("command")) in abi.SOCKETCALLS:
            self.gaps.add("socketcall", "a 32-bit program used sockets, which eBPF cannot follow")


class PtraceInterpreter(EbpfInterpreter):
    """A tracer reads more than the eBPF programs do, and can be got round in ways that they cannot."""

    def _path(self, slot: int, follow: bool) -> str:
        # An open's folder is read when it returns, which one that was killed never does.
        if not self.raw.bases[slot] and self.call.error == KILLED and abi.signed(self.number("at")) == abi.AT_FDCWD:
            return self.activity.path(self.call, text(self.raw.texts[slot]), None, follow)
        return super()._path(slot, follow)

    def clone(self) -> None:
        if self.raw.marks & UNTRACED:
            self.activity.used_privilege(self.call, "CLONE_UNTRACED")
        else:
            super().clone()

    def send(self) -> None:
        """The further destinations of a batch come each after its length."""
        first, rest = self.raw.texts
        named = [first]
        while rest:
            named.append(rest[1 : 1 + rest[0]])
            rest = rest[1 + rest[0] :]
        for address in dict.fromkeys(named):
            self.use_socket("connect", self.real_address(abi.socket_address(address) or ""))

    def seccomp(self) -> None:
        if self.adds_listener():
            self.activity.used_privilege(self.call, "SECCOMP_FILTER_FLAG_NEW_LISTENER")
