"""Reading a call's arguments as strace printed them."""

import re

from bellglass import hosts
from bellglass.capture.abi import FLAGS, X86_64, open_flags, unix_address
from bellglass.capture.activity import CUT_ARGUMENTS, UNREADABLE, UNRESOLVED, Activity, Call
from bellglass.capture.interpreter import Interpreter, Socket, remember
from bellglass.capture.strace.syntax import Syscall, descriptor, split_arguments, string, strings, unescape

_WORD = re.compile(r"\w+")
_OPEN_FLAG = re.compile(r"O_[A-Z]+")
_OPEN_MODE = re.compile(r"\b0[0-7]{3,6}\b")
_INET = re.compile(r'sin6?_port=htons\((\d{1,5})\),.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"')
_UNIX = re.compile(r'sun_path=(@?)"((?:[^"\\]|\\.)*)"')
_DATA = re.compile(r'iov_base="[^"\\]*+(?:\\.[^"\\]*+)*+"')
_INODE = re.compile(r"socket:\[(\d{1,20})\]")
_BY_DESCRIPTOR = re.compile(r"/proc/[^/]+/(task/\d+/)?fd/\d|/dev/fd/\d")


class StraceInterpreter(Interpreter[Syscall]):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self._datagram: dict[object, bool] = {}
        self.actions |= {"chdir": self._chdir, "memfd": self._memfd, "socket": self._new_socket}

    def interpret(self, call: Call, raw: Syscall) -> None:
        self._arguments = split_arguments(raw.arguments)
        super().interpret(call, raw)

    def _printed(self, role: str, default: str = "") -> str:
        index = self.signature.roles.get(role)
        return self._arguments[index] if index is not None and index < len(self._arguments) else default

    def number(self, role: str) -> int:
        text = self._printed(role)
        if role == "flags":
            return self.signature.implied | sum(FLAGS.get(name, 0) for name in set(_WORD.findall(text)))
        if role == "mode":
            return int(bits[0], 8) if (bits := re.search(r"[0-7]{1,7}$", text[-8:])) else 0
        return int(text != "NULL")

    def _base(self, at: str) -> str:
        task = self.call.task
        fd, path = descriptor(self._printed(at, "AT_FDCWD"))
        if fd is not None:
            return path or task.files.get(fd, "")
        if path:
            task.cwd = path
        return task.cwd

    def _path(self, at: str, path: str, follow: bool) -> str:
        name = string(self._printed(path))
        if name is None and not self.call.error:
            self.gaps.add(*UNREADABLE)
        return self.activity.path(self.call, name or "", self._base(at), follow)

    def file(self, follow: bool = True) -> str:
        name = self._printed("path") if "path" in self.signature.roles else "NULL"
        nameless = name == "NULL" or (name == '""' and "AT_EMPTY_PATH" in self._printed("flags"))
        return self._base("at") if nameless and "at" in self.signature.roles else self._path("at", "path", follow)

    def entry(self, new: bool = False) -> str:
        return self._path("new_at", "new_path", False) if new else self._path("at", "path", False)

    def target(self) -> str:
        return string(self._printed("target")) or ""

    def linked(self) -> tuple[str, str]:
        old, new = super().linked()
        if not self.call.error and (not old or old.startswith("/proc/")):
            self.gaps.add(*UNRESOLVED)
        return old, new

    def socket(self) -> Socket:
        text = self._printed("socket")
        (fd, note), inode = descriptor(text), _INODE.search(text)
        key = note or (self.call.task.pid, fd)
        return Socket(key, self._datagram.get(key, "<UDP" in text), int(inode[1]) if inode else 0)

    def address(self) -> str:
        text = self._printed("address")
        if text.startswith("0x") and not self.call.error:
            self.gaps.add(*UNREADABLE)
        return _address(text)

    def shown(self) -> str:
        # Addresses differ from run to run and say nothing.
        return re.sub(r"0x[\da-f]{6,}", "...", self.raw.arguments[:200])

    def open(self) -> None:
        call, flags, implied = self.call, self._printed("flags") or self._printed("how"), self.signature.implied
        names = open_flags(X86_64, implied) if implied else _OPEN_FLAG.findall(flags)
        if path := self.raw.note:
            self._base("at")
        else:
            path = self._path("at", "path", "O_NOFOLLOW" not in names)
            if not call.error and _BY_DESCRIPTOR.match(path):
                self.gaps.add(*UNRESOLVED)
        creates = "O_CREAT" in names or "O_TMPFILE" in names
        bits = _OPEN_MODE.search(f"{flags} {self._printed('mode')}") if creates else None
        self.activity.opened(call, path, names, self.raw.value, int(bits[0], 8) if bits else 0)

    def execute(self) -> None:
        call, base, name = self.call, self._printed("at", "AT_FDCWD"), self._printed("path")
        argv, whole = strings(self._printed("argv"))
        if not whole and not call.error:
            self.gaps.add(*CUT_ARGUMENTS)
        path = self.file(self.follows())
        # We do not see descriptors duplicated, so a program run through one may be any file, or none.
        unresolved = name == '""' and not descriptor(base)[1] and not self.activity.context.imported
        by_descriptor = unresolved or bool(_BY_DESCRIPTOR.search(name))
        self.activity.executed(call, path, argv, not call.error and (not path or "(deleted)" in base or by_descriptor))

    def clone(self) -> None:
        flags = re.findall(r"CLONE_[A-Z_]+", self.raw.arguments)
        if "CLONE_UNTRACED" in flags:
            self.activity.used_privilege(self.call, "CLONE_UNTRACED")
        elif "CLONE_NEWUSER" in flags:
            self.activity.add(self.call, "privilege", f"{self.call.syscall}(CLONE_NEWUSER)")
        self.activity.spawned(self.call, self.raw.value, "CLONE_THREAD" in flags)

    def send(self) -> None:
        named = [self._printed("address"), *_DATA.sub("", self._printed("message")).split("msg_name=")[1:]]
        for address in dict.fromkeys(self.real_address(_address(text)) for text in named):
            self.use_socket("connect", address)

    def seccomp(self) -> None:
        if self.adds_listener():
            self.activity.used_privilege(self.call, "SECCOMP_FILTER_FLAG_NEW_LISTENER")

    def _chdir(self) -> None:
        if not self.call.error:
            self.call.task.cwd = self.file()

    def _memfd(self) -> None:
        if not self.call.error:
            self.call.task.files[self.raw.value] = f"/memfd:{self.target()}"

    def _new_socket(self) -> None:
        if not self.call.error:
            key, kind = self.raw.note or (self.call.task.pid, self.raw.value), self._printed("type")
            remember(self._datagram, key, "SOCK_STREAM" not in kind and "SOCK_SEQPACKET" not in kind)
            self.call.task.files.pop(self.raw.value, None)


def _address(text: str) -> str:
    if text.startswith("{sa_family=AF_INET") and (inet := _INET.search(text)):
        return hosts.join(inet[2], int(inet[1]))
    if text.startswith("{sa_family=AF_UNIX") and (unix := _UNIX.search(text)):
        return unix_address(unescape(unix[2]), abstract=bool(unix[1]))
    if text.startswith("{sa_family=AF_VSOCK"):
        return "vsock:" + ":".join(re.findall(r"svm_(?:cid|port)=(\w+)", text))
    return ""
