"""The eBPF or ptrace recorder's log as a stream of events."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bellglass.capture.abi import ERRORS, X86_64, ending, error_name
from bellglass.capture.activity import CUT_ARGUMENTS, CUT_LOG, KILLED, LAUNCHER, UNREADABLE, Activity, Call
from bellglass.capture.context import Context
from bellglass.capture.ebpf import layout
from bellglass.capture.ebpf.calls import (
    Captured,
    EbpfInterpreter,
    PtraceInterpreter,
    open_meaning,
    text,
    walked_path,
    words,
)
from bellglass.capture.ebpf.layout import FRAME, RECORD, Header, Trailer
from bellglass.capture.syscalls import SYSCALLS
from bellglass.record import codec
from bellglass.record.event import Event

_LONGEST_RECORD = 1 << 20
_FRAME, _HEAD = FRAME.size, RECORD.size
_SIZE = struct.Struct("<I").unpack_from
_OPENAT = SYSCALLS["openat"].numbers[X86_64]
# The kernel's own codes for a call that a signal broke into.
_RESTARTS = range(512, 517)
_OWN_DESCRIPTORS = re.compile(rb"fd\x00\d+\x00proc\x00/|/proc/\d+/fdself/fd\x00")


def parse_ebpf(log: Iterable[bytes], context: Context) -> Iterator[Event]:
    return _parse(log, context, EbpfInterpreter)


def parse_ptrace(log: Iterable[bytes], context: Context) -> Iterator[Event]:
    return _parse(log, context, PtraceInterpreter)


def _parse(log: Iterable[bytes], context: Context, interpreter: type[EbpfInterpreter]) -> Iterator[Event]:
    parser = _Parser(context, interpreter)
    events = parser.activity.events
    data = b""
    for chunk in log:
        data, at = data + chunk, 0
        while at + _FRAME <= len(data):
            size = _SIZE(data, at)[0]
            end = at + _FRAME + (size + 7 & ~7)
            possible = _HEAD <= size <= _LONGEST_RECORD
            if possible and end > len(data):
                break
            # A record's header ends with the size of what follows it.
            if not possible or _HEAD + _SIZE(data, at + _FRAME + _HEAD - 4)[0] > size:
                context.gaps.add("cut-log", "the recorder's log is damaged")
                yield from events
                return
            parser.feed(data, at + _FRAME)
            at = end
        data = data[at:]
        yield from events
        events.clear()
    if not parser.closed:
        context.gaps.add(*CUT_LOG)


class _Parser:
    def __init__(self, context: Context, interpreter: type[EbpfInterpreter]) -> None:
        self.activity = Activity(context)
        self.closed = False
        self._gaps = context.gaps
        self._interpreter = interpreter(self.activity)
        self._clock = 0.0
        self._arguments: dict[int, list[bytes]] = {}
        # Until the subject's first exec, every call is bubblewrap's. The first to speak is its process 1.
        self._launching = True
        self._init = 0

    def feed(self, data: bytes, at: int) -> None:
        fields = RECORD.unpack_from(data, at)
        time, result, _, _, flags, mode, _, inode, device, pid, kind, marks, base, name, _, _, size = fields
        at += _HEAD
        time = self._clock + time / 1e9
        if kind == _OPENAT and not marks & ~layout.RESOLVED and pid != self._init and not self._launching:
            # Most of any log, so an `openat` that went as usual takes a shorter way to the same events.
            activity, names = self.activity, data[at : at + base]
            effects, follow = open_meaning(flags & 0xFFFFFFFF, mode & 0o7777)
            if result >= 0 and (inode or marks):
                path, origin = self._interpreter.opened_file(names, inode, device)
                activity.add_open(Call(activity.task(pid), time, "openat"), path, effects, result, origin)
                return
            if -result in ERRORS and not (inode or marks) and (given := text(data[at + base : at + name])):
                call = Call(activity.task(pid), time, "openat", ERRORS[-result])
                activity.add_open(call, activity.path(call, given, walked_path(names), follow), effects, result, "")
                return
        body, (second_base, second_name) = data[at : at + size], fields[14:16]
        self._init = self._init or pid
        if kind >= layout.CALLS:
            parts = body[:base], body[base:name], body[name:second_base]
            self._feed_other(kind, pid, time, result, marks, body, parts)
            return
        syscall = layout.NAMES[marks & layout.I386].get(kind, "")
        error = "" if result >= 0 else KILLED if -result in _RESTARTS else error_name(result)
        if not syscall or (self._launching and not (syscall == "execve" and error == "EACCES")):
            return
        # A new thread returns from the call too, by when its parent's arguments may be unmapped.
        if syscall == "clone3" and result == 0:
            return
        # bubblewrap's process 1 stays within the subject's reach, so only its housekeeping is left out.
        # That may come after the subject has started: it gives up its capabilities, and lists its descriptors.
        if pid == self._init and (syscall == "capset" or _OWN_DESCRIPTORS.fullmatch(body)):
            return
        if marks & (layout.UNREADABLE | layout.CUT) and not error and SYSCALLS[syscall].action != "privilege":
            self._gaps.add(*UNREADABLE)
        bases, texts = (body[:base], body[name:second_base]), (body[base:name], body[second_base:second_name])
        captured = Captured(result, fields[2:7], inode, device, marks, bases, texts)
        self._interpreter.interpret(Call(self.activity.task(pid), time, syscall, error), captured)

    def _feed_other(
        self, kind: int, pid: int, time: float, result: int, marks: int, body: bytes, parts: tuple[bytes, ...]
    ) -> None:
        activity = self.activity
        if kind == layout.ARGUMENTS:
            self._arguments.setdefault(pid, []).append(body)
        elif kind == layout.EXEC:
            self._execute(Call(activity.task(pid), time, "execve"), marks, *parts)
        elif kind == layout.FORK and not self._launching:
            activity.spawned(Call(activity.task(pid), time, "clone"), result)
        elif kind == layout.EXIT and not self._launching and pid != self._init:
            activity.exited(pid, time, ending(result))
        elif kind == layout.HEADER:
            with suppress(ValueError):
                self._interpreter.header = codec.loads(body, Header)
                self._clock = self._interpreter.header.clock
        elif kind == layout.TRAILER:
            with suppress(ValueError):
                trailer: Trailer = codec.loads(body, Trailer)
                if trailer.lost:
                    self._gaps.add("lost-events", "the kernel dropped events before they were recorded", trailer.lost)
                self.closed = True

    def _execute(self, call: Call, marks: int, cwd: bytes, name: bytes, program: bytes) -> None:
        argv = words(b"".join(self._arguments.pop(call.task.pid, ())))
        given, path = text(name), walked_path(program)
        if self._launching and given == LAUNCHER:
            return
        self._launching = False
        call.task.cwd = walked_path(cwd)
        if marks & (layout.UNREADABLE | layout.CUT):
            self._gaps.add(*CUT_ARGUMENTS)
        # The tracer marks a script by its longer arguments, which a race could fake. No script is its own interpreter.
        if marks & layout.SCRIPT and (script := self.activity.path(call, given)) != path:
            path = script
            # By now the kernel has put the interpreter in front.
            argv = argv[argv.index(given, 1) :] if given in argv[1:] else argv
        nameless = bool(marks & layout.NAMELESS or (marks & layout.SCRIPT and "/fd/" in given))
        self.activity.executed(call, path, argv, nameless)
