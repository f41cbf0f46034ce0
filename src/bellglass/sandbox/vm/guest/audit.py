"""The guest's audit daemon: it sets the rules, locks them, and hands on each record as a line of a raw audit log."""

import os
import socket
import struct
from collections.abc import Collection, Iterator

from bellglass.capture.abi import AUDIT_TYPES, F_DUPFD, I386, X86_64
from bellglass.capture.syscalls import recorded_by
from bellglass.sandbox.vm.guest.frames import CHUNK
from bellglass.sandbox.vm.guest.names import Names

RECORDED, UNRECORDED = 1000, 1001
"""Login ids. A process cannot change its own, so rules that are locked can still tell steps apart."""

# <linux/audit.h>
_GET, _SET, _ADD_RULE, _TRUSTED_APP, _ERROR = 1000, 1001, 1011, 1121, 2
_EXIT_LIST, _EXCLUDE_LIST, _ALWAYS, _EQUAL = 4, 5, 2, 0x40000000
_LOGINUID, _ARCH, _MSGTYPE, _ARG1 = 9, 11, 12, 201
_UNWANTED = (1320, 1321, 1327)
"""EOE, BPRM_FCAPS and PROCTITLE: a third of all records, and nothing that we read."""
_NAMES = {number: name.encode() for number, name in AUDIT_TYPES.items()}
_SO_RCVBUFFORCE = 33
_NETLINK_AUDIT, _NETLINK_CONNECTOR = 9, 11
_PROC_EVENT_FORK, _PROC_EVENT_EXIT = b"\1\0\0\0", b"\0\0\0\x80"
_MOST_THREADS = 1 << 16


def _netlink(protocol: int, buffer: int) -> socket.socket:
    opened = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
    opened.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, buffer)
    return opened


def _message(kind: int, payload: bytes, flags: int = 1) -> bytes:
    return struct.pack("IHHII", 16 + len(payload), kind, flags, 0, 0) + payload


def _rule(where: int, calls: Collection[int], fields: dict[int, int]) -> bytes:
    mask = sum(1 << number for number in calls).to_bytes(256, "little")
    columns = (list(fields), list(fields.values()), [_EQUAL] * len(fields))
    arrays = b"".join(struct.pack(f"{len(column)}I", *column).ljust(256, b"\0") for column in columns)
    return struct.pack("III", where, _ALWAYS, len(fields)) + mask + arrays + bytes(4)


def _rules() -> Iterator[bytes]:
    """Yield what is audited, for 64-bit and 32-bit programs alike. The manager reports exits itself."""
    yield from (_rule(_EXCLUDE_LIST, (), {_MSGTYPE: kind}) for kind in _UNWANTED)
    for arch in (X86_64, I386):
        calls = [call for call in recorded_by("audit").values() if arch in call.numbers and call.action != "exit"]
        fcntl = {call.numbers[arch] for call in calls if call.action == "dup" and "command" in call.roles}
        fields = {_ARCH: arch, _LOGINUID: RECORDED}
        yield _rule(_EXIT_LIST, {call.numbers[arch] for call in calls} - fcntl, fields)
        yield from (_rule(_EXIT_LIST, fcntl, fields | {_ARG1: command}) for command in F_DUPFD)


class Audit:
    def __init__(self) -> None:
        self._control = _netlink(_NETLINK_AUDIT, 1 << 20)
        self._records = _netlink(_NETLINK_AUDIT, 32 << 20)
        self._lost = 0
        self.names = Names()
        self._threads: dict[int, int] = {}
        for rule in _rules():
            self._ask(_ADD_RULE, rule)
        # Enabled, with us as the daemon and no backlog limit: when we fall behind the subject is paused instead.
        self._records.send(_message(_SET, struct.pack("6I", 0x15, 1, 0, os.getpid(), 0, 0)))
        self._ask(_SET, struct.pack("2I", 1, 2))
        if self._status()[1:4:2] != (2, os.getpid()):
            raise OSError("audit could not be locked")
        self._records.setblocking(False)
        # Audit says nothing of a process that a signal ends. The process connector does.
        self._exits = _netlink(_NETLINK_CONNECTOR, 8 << 20)
        self._exits.bind((0, 1))
        self._exits.send(_message(3, struct.pack("IIIIHHI", 1, 1, 0, 0, 4, 0, 1), 0))
        self._exits.setblocking(False)

    def fileno(self) -> int:
        return self._records.fileno()

    def note(self, text: str) -> None:
        """Add a record of our own. It goes through the kernel's queue, so it keeps its place among the others."""
        self._control.send(_message(_TRUSTED_APP, text.encode() + b"\0"))

    def _follow_processes(self) -> None:
        while True:
            try:
                event = self._exits.recv(256)
            except BlockingIOError:
                return
            except OSError:
                self._lost += 1
                continue
            if event[36:40] == _PROC_EVENT_EXIT:
                thread, process, status = struct.unpack_from("III", event, 52)
                if thread == process:
                    self.note(f"op=bellglass-exit process={process} status={status}")
            elif event[36:40] == _PROC_EVENT_FORK:
                thread, process = struct.unpack_from("II", event, 60)
                if thread != process:
                    self._threads[thread] = process
                    if len(self._threads) > _MOST_THREADS:
                        del self._threads[next(iter(self._threads))]

    def take(self) -> tuple[bytes, bool]:
        """Return some of the waiting records, and whether there are more."""
        lines, size, receive = [], 0, self._records.recv
        while size < CHUNK:
            try:
                record = receive(16384)
            except BlockingIOError:
                break
            except OSError:
                # The socket was full for a while. The kernel sends those records again, or counts them as lost.
                continue
            kind = record[4] | record[5] << 8
            name = _NAMES.get(kind) or b"UNKNOWN[%d]" % kind
            # A message from user space may hold a line break, to pass for a second record.
            lines.append(b"type=%b msg=%b\n" % (name, record[16:].rstrip(b"\0").replace(b"\n", b" ")))
            size += len(record)
        # In this order, every name is out before its call, and every thread is known before its names.
        said = self.names.read() if lines else b""
        self._follow_processes()
        return self.names.records(said, self._threads) + b"".join(lines), size >= CHUNK

    def mark_end(self) -> bytes:
        """Put a mark in the kernel's queue, behind all that has happened, and return it."""
        self._follow_processes()
        mark = f"op=bellglass-end mark={os.urandom(8).hex()}"
        self.note(mark)
        return mark.encode()

    def lost(self) -> int:
        """Return how many records have been lost since the guest began."""
        return self._status()[6] + self._lost

    def _status(self) -> tuple[int, ...]:
        self._control.send(_message(_GET, b""))
        while struct.unpack_from("H", answer := self._control.recv(4096), 4)[0] != _GET:
            self._lost += 1
        return struct.unpack_from("8I", answer, 16)

    def _ask(self, kind: int, payload: bytes) -> None:
        self._control.send(_message(kind, payload, 5))
        answer = self._control.recv(4096)
        if struct.unpack_from("H", answer, 4)[0] == _ERROR and (error := -struct.unpack_from("i", answer, 16)[0]):
            raise OSError(error, f"audit refused its settings: {os.strerror(error)}")
