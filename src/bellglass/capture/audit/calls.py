"""Reading a call's arguments from its audit records, which list the files that it touched rather than its arguments."""

import posixpath
import re
import stat
from collections.abc import Sequence

from bellglass.capture import abi
from bellglass.capture.activity import CUT_ARGUMENTS, UNREADABLE, UNRESOLVED, Activity
from bellglass.capture.audit.places import UNKNOWN, Places
from bellglass.capture.audit.processes import Processes
from bellglass.capture.audit.records import PARTIAL, number, text
from bellglass.capture.audit.syscall import Item, Syscall, read_address, read_argv
from bellglass.capture.interpreter import Interpreter, Socket

_LOADER = re.compile(r"/ld(-linux|-musl|64)?[^/]*\.so[.\d]*$")
_DESCRIPTOR = re.compile(r"(/proc/[^/]+/(task/\d+/)?|/dev/)fd/\d+")
_STREAM, _DATAGRAM = "socket:stream ", "socket:datagram "
"""What a descriptor that is a socket stands for, followed by the address that it is bound to."""
_MOST_DESCRIPTORS = 4096
_RESOLVE_IN_ROOT = 0x10


def _first(items: Sequence[Item]) -> Item | None:
    return items[0] if items else None


class AuditInterpreter(Interpreter[Syscall]):
    def __init__(self, activity: Activity, places: Places, processes: Processes) -> None:
        super().__init__(activity)
        self._places, self._processes = places, processes
        self.actions |= {
            "dup": self._dup,
            "memfd": lambda: self._remember(self.raw.value, "/memfd:"),
            "socket": self._new_socket,
            "exit": lambda: processes.exited(self.call.time, self.call.task.pid, (self.number("code") & 0xFF) << 8),
        }

    def number(self, role: str) -> int:
        return self.signature.argument(role, self.raw.arguments)

    def _meaning(self, role: str) -> str:
        """Return what the descriptor in an argument stands for, or nothing if it is not known."""
        fd = abi.signed(self.number(role))
        return self.call.task.cwd if fd == abi.AT_FDCWD else self.call.task.files.get(fd, "")

    def _remember(self, fd: int, meaning: str) -> None:
        if not self.call.error and 0 <= fd < _MOST_DESCRIPTORS:
            self.call.task.files[fd] = meaning

    def _path(self, item: Item | None, at: str = "at", follow: bool = False) -> str:
        return self._places.path(self.call, self.raw, item, self._meaning(at), follow)

    def _spelt(self, *roles: str) -> tuple[Item, ...]:
        return self._places.spelt(self.call, self.raw, *map(self.number, roles))

    def _require(self, *paths: str) -> None:
        if not self.call.error and any(not path or path.endswith(f"/{UNKNOWN}") for path in paths):
            self.gaps.add(*UNRESOLVED)

    def file(self, follow: bool = True) -> str:
        raw, item = self.raw, _first(self.raw.named())
        self._places.created(raw)
        if "at" in self.signature.roles and not (item and item.name) and not raw.parents():
            path = self._meaning("at") if raw.items or not self.call.error else ""
        else:
            path = self._path(item, follow=follow and not (item and stat.S_ISLNK(item.mode)))
        if self.signature.action == "chmod":
            self._require(path)
        return path

    def entry(self, new: bool = False) -> str:
        self._places.created(self.raw)
        if new:
            return self._new_link()
        spelt = self._spelt("path")
        path = self._path(_first(self.raw.named() or spelt or self.raw.deleted()))
        if self.signature.action == "delete" and not self.call.error:
            if not self.flag(abi.AT_REMOVEDIR):
                self._require(path)
            self._places.moved(path, None, False)
        return path

    def _new_link(self) -> str:
        names = self.raw.named()
        path = self._path(names[-1] if len(names) > 1 else None, "new_at")
        if len(names) == 1 and names[0].role == "CREATE":
            # The kernel takes the target's record for the link's when the two have the same last part.
            path = posixpath.join(posixpath.dirname(path), posixpath.basename(self.target()))
        self._require(path, self.target())
        return path

    def target(self) -> str:
        return next((item.name or "" for item in self.raw.named()), "")

    def renamed(self) -> tuple[str, str, bool]:
        raw = self.raw
        gone, made = raw.named("DELETE"), raw.named("CREATE")
        source, target = _first(raw.deleted() or raw.named()[-1:]), _first(made or gone[1:])
        if len(spelt := self._spelt("path", "new_path")) == 2:
            source, target = spelt
        old, new = self._path(source), self._path(target, "new_at")
        self._require(old, new)
        if not self.call.error:
            self._places.moved(old, new, any(stat.S_ISDIR(item.mode) for item in raw.deleted()))
        # Audit does not keep the fifth argument, but only an exchange creates both names.
        return old, new, len({item.name for item in made}) > 1

    def linked(self) -> tuple[str, str]:
        source = _first(self.raw.named("NORMAL") or self.raw.named("UNKNOWN")[-1:])
        if source and source.name:
            old = self._path(source, follow=not stat.S_ISLNK(source.mode))
        else:
            old = self._meaning("at") if "at" in self.signature.roles else ""
        new = self._path(_first(self.raw.named("CREATE")), "new_at")
        self._require("" if old.startswith("/proc/") else old, new)
        if not self.call.error:
            self._places.moved(old, None, False)
        return old, new

    def socket(self) -> Socket:
        meaning, sending = self._meaning("socket"), self.signature.action == "send"
        return Socket(None, meaning == _DATAGRAM or (sending and not meaning.startswith(_STREAM)))

    def address(self) -> str:
        address = read_address(self.raw.group)
        if address is None and self.call.error in ("", "EINPROGRESS"):
            self.gaps.add(*PARTIAL)
        return address or ""

    def shown(self) -> str:
        return self.describe(self._names())

    def _names(self) -> list[str]:
        return list(dict.fromkeys(item.name or "" for item in self.raw.named()))

    def keeps_ids(self) -> bool:
        return self._processes.keeps_ids(self.call, self.raw)

    def open(self) -> None:
        call, raw, item = self.call, self.raw, _first(self.raw.named())
        if "how" in self.signature.roles:
            how = raw.group.first("OPENAT2")
            bits, mode = number(how.get("oflag"), 8), number(how.get("mode"), 8)
            if item and number(how.get("resolve"), 16) & _RESOLVE_IN_ROOT:
                item = Item(f".{posixpath.normpath(f'/{item.name}')}", item.role, item.inode, item.mode)
            if not how and not call.error:
                self.gaps.add(*UNREADABLE)
        else:
            bits, mode = self.number("flags"), self.number("mode")
        flags = abi.open_flags(raw.arch, bits)
        if "O_CREAT" in flags:
            spelt = self._spelt("path")
            item = item or _first(spelt)
        self._places.created(raw)
        path = self._path(item, follow="O_NOFOLLOW" not in flags)
        hidden = _DESCRIPTOR.fullmatch(path) and not (item and stat.S_ISCHR(item.mode))
        self._require("" if hidden else path)
        self._remember(raw.value, path)
        if raw.items or call.error:
            self.activity.opened(call, path, flags, mode=mode & 0o7777)

    def execute(self) -> None:
        call, raw = self.call, self.raw
        (argv, whole), names, path = read_argv(raw.group), self._names(), raw.program
        # The kernel's own path for the program is the interpreter's when it is a script, which adds a name.
        if call.error or not path or any(name and not _LOADER.search(name) for name in names[1:]):
            path = self.file()
            if not self.activity.context.imported and names and names[0] in argv[1:3]:
                argv = argv[argv.index(names[0], 1) :]
        if not whole and not call.error:
            self.gaps.add(*CUT_ARGUMENTS)
            title = text(raw.group.first("PROCTITLE").get("proctitle"))
            argv = argv or (tuple(title.split("\0")) if title else ())
        nameless = not call.error and (text(raw.fields.get("exe")) or "").endswith(" (deleted)")
        self.activity.executed(call, path, argv, nameless)

    def clone(self) -> None:
        self._processes.clone(self.call, self.raw.value, self.number("flags"))

    def send(self) -> None:
        if "SOCKADDR" in self.raw.group.records:
            self.connect()

    def bind(self) -> None:
        address, kind = self.real_address(self.address()), self._meaning("socket")
        # Where `socket` was not audited, `listen` may not be either.
        if self.call.error or kind not in (_STREAM, _DATAGRAM) or (kind == _DATAGRAM and not address.endswith(":0")):
            self.use_socket("listen", address)
        elif kind == _STREAM:
            self._remember(abi.signed(self.number("socket")), kind + address)

    def listen(self) -> None:
        if (meaning := self._meaning("socket")).startswith(_STREAM):
            self.use_socket("listen", meaning.removeprefix(_STREAM) or "0.0.0.0:0")

    def _new_socket(self) -> None:
        self._remember(self.raw.value, _STREAM if self.number("type") & 0xF in (1, 5) else _DATAGRAM)

    def _dup(self) -> None:
        if "command" not in self.signature.roles or abi.signed(self.number("command")) in abi.F_DUPFD:
            self._remember(self.raw.value, self._meaning("at"))
