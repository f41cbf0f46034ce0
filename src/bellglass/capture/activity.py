"""System calls as events. Every recorder's parser goes through this, so that they all say the same thing."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bellglass.capture.context import Context
from bellglass.record.event import Event, Outcome

KILLED = "?"
"""The error of a call that never returned."""

LAUNCHER = "/dev/.bellglass-landlock"
"""The program that enforces a policy. Until the subject's first exec, it is part of the sandbox."""

UNRESOLVED = "unresolved-path", "a file was used by a name whose real path is not known"
UNREADABLE = "unreadable-argument", "the recorder could not read a call's arguments"
CUT_ARGUMENTS = "cut-arguments", "a command line was recorded only in part"
CUT_LOG = "cut-log", "the log ends before the processes in it did"
"""The gaps that any recorder can have, each as its kind and its reason."""

_DENIALS = frozenset({"EACCES", "EPERM", "EROFS"})
_UNSETTLED = frozenset({KILLED, "EINPROGRESS", "EALREADY"})
_WRITE_FLAGS = (("O_CREAT", "create"), ("O_TRUNC", "truncate"), ("O_APPEND", "append"))
_MODE_FLAGS = ((0o111, "executable"), (0o4000, "setuid"), (0o2000, "setgid"))
# The kernel's own links, which lead to the real file without naming it.
_MAGIC = re.compile(r"(?:/proc/(?:self|thread-self|(\d+))(?:/task/\d+)?/(root|cwd|exe|fd/\d+)|/dev/(fd/\d+))(?=/|$)")
_UNSEEN = {
    "io_uring_setup": "io_uring was set up, and works with no system call",
    "seccomp": "a seccomp listener was installed, and can let calls through unrecorded",
    "clone": "a process was started out of the recorder's sight",
    **dict.fromkeys(
        ("mount", "move_mount", "fsmount", "open_tree", "pivot_root", "chroot"),
        "the subject changed its view of the file system, so a path may stand for another",
    ),
}


@dataclass(slots=True)
class Task:
    """A process, shared by its threads."""

    pid: int
    program: str
    cwd: str
    files: dict[int, str]
    """What each descriptor was last opened on. A recorder's own resolved path is better, where it has one."""


@dataclass(slots=True)
class Call:
    """Who made a system call, when, and how it ended."""

    task: Task
    time: float
    """Unix time."""
    syscall: str
    error: str = ""
    """The errno's name, or nothing for success."""


Effects = tuple[tuple[str, tuple[str, ...], int], ...]
"""The action and flags of each event that an open gives, and for a `chmod` the mode."""


@lru_cache(256)
def open_effects(flags: tuple[str, ...], mode: int) -> Effects:
    effects: list[tuple[str, tuple[str, ...], int]] = []
    if "O_PATH" in flags:
        return ()
    if "O_WRONLY" not in flags and "O_TMPFILE" not in flags:
        effects.append(("list" if "O_DIRECTORY" in flags else "read", (), 0))
    if "O_WRONLY" in flags or "O_RDWR" in flags or "O_CREAT" in flags or "O_TRUNC" in flags:
        marks = tuple(name for flag, name in _WRITE_FLAGS if flag in flags)
        effects.append(("write", (*marks, "private") if "O_EXCL" in flags and mode == 0o600 else marks, 0))
    if "O_CREAT" in flags and mode & 0o6000:
        effects.append(("chmod", (), mode))
    return tuple(effects)


@lru_cache(256)
def _outcome(error: str) -> tuple[Outcome, str]:
    if not error:
        return "succeeded", ""
    outcome: Outcome = "denied" if error in _DENIALS else "unknown" if error in _UNSETTLED else "failed"
    return outcome, "" if error == KILLED else error


class Activity:
    """Tracks processes and links, and appends to `events`, which the parser empties as it goes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.links = context.links
        self.gaps = context.gaps
        self.events: list[Event] = []
        self.tasks: dict[int, Task] = {}
        """By thread id."""
        self._origin = context.origin

    def task(self, thread: int) -> Task:
        task = self.tasks.get(thread)
        return task or self.tasks.setdefault(thread, Task(thread, "", self.context.cwd, {}))

    def add(self, call: Call, action: str, resource: str, **fields: Any) -> None:
        if self._origin is None:
            self._origin = call.time
        task = call.task
        time = round(call.time - self._origin, 6)
        outcome, fields["error"] = _outcome(call.error)
        self.events.append(
            Event(0, time, task.pid, task.program, action, resource, outcome, call.syscall, self.context.step, **fields)
        )

    def path(self, call: Call, name: str, base: str | None = None, follow: bool = True) -> str:
        """Return the real path of an argument. `base` is its directory descriptor's path, empty if unknown."""
        task = call.task
        path = self.links.resolve(task.cwd if base is None else base, name, follow)
        magic = _MAGIC.match(path) if path.startswith(("/proc/", "/dev/fd/")) else None
        if magic and (follow or magic.end() < len(path)):
            kind = magic[2] or magic[3]
            # A pid under /proc is numbered within the sandbox, and the recorder's pids are not.
            own = {} if magic[1] else {"cwd": task.cwd, "exe": task.program}
            # A failed call on a bare descriptor is most often on one that was duplicated, which we do not see.
            if not magic[1] and kind.startswith("fd/") and not (call.error and magic.end() == len(path)):
                own[kind] = task.files.get(int(kind[3:]), "")
            if start := "/" if kind == "root" else own.get(kind):
                return self.links.resolve(start, "." + path[magic.end() :], follow)
        if not call.error and name and (not path.startswith("/") or (magic and magic.end() < len(path))):
            self.gaps.add(*UNRESOLVED)
        return path

    def spawned(self, call: Call, child: int, thread: bool = False) -> None:
        parent = call.task
        if call.error == "EAGAIN":
            self.add(Call(parent, call.time, call.syscall, "EPERM"), "limit", "processes")
        elif call.error:
            return
        elif thread:
            self.tasks[child] = parent
        else:
            self.tasks[child] = Task(child, parent.program, parent.cwd, parent.files.copy())
            self.add(call, "spawn", parent.program, child=child)

    def exited(self, thread: int, time: float, detail: dict[str, Any]) -> None:
        task = self.tasks.pop(thread, None)
        if task and task.pid == thread:
            self.add(Call(task, time, ""), "exit", task.program, detail=detail)
            if detail.get("signal") == "SIGSYS" and not self.context.imported:
                self.gaps.add("killed-by-filter", "a seccomp filter killed a program, as it does any for 32-bit ARM")

    def executed(self, call: Call, path: str, argv: tuple[str, ...], nameless: bool = False) -> None:
        """`nameless` is for a program that had no name in the file system when it was run."""
        if not call.error:
            call.task.program = path
        flags = ("memory",) if nameless or path.startswith("/memfd:") or _MAGIC.match(path) else ()
        self.add(call, "exec", path, argv=argv, flags=flags, detail={"cwd": call.task.cwd})

    def opened(
        self, call: Call, path: str, flags: Collection[str], fd: int = -1, mode: int = 0, origin: str = ""
    ) -> None:
        """`flags` are names such as `O_RDWR`. `origin` is the file's first name, if the recorder knows it."""
        self.add_open(call, path, open_effects(tuple(flags), mode), fd, origin)

    def add_open(self, call: Call, path: str, effects: Effects, fd: int, origin: str) -> None:
        """Nine calls in ten are opens, so this does the work of `add` itself, with no keywords."""
        pid, program, syscall, step = call.task.pid, call.task.program, call.syscall, self.context.step
        if fd >= 0:
            call.task.files[fd] = path
        outcome, error = _outcome(call.error)
        for action, flags, mode in effects:
            if mode:
                self.changed_mode(call, path, mode)
                continue
            if self._origin is None:
                self._origin = call.time
            time = round(call.time - self._origin, 6)
            event = Event(0, time, pid, program, action, path, outcome, syscall, step, (), 0, "", origin, error, flags)
            self.events.append(event)

    def changed_mode(self, call: Call, path: str, mode: int) -> None:
        flags = tuple(name for bits, name in _MODE_FLAGS if mode & bits)
        self.add(call, "chmod", path, flags=flags, detail={"mode": f"{mode & 0o7777:04o}"})

    def used_privilege(self, call: Call, arguments: str, unchanged: bool = False) -> None:
        self.add(call, "privilege", f"{call.syscall}({arguments})", flags=("unchanged",) if unchanged else ())
        if not call.error and (reason := _UNSEEN.get(call.syscall.removesuffix("3"))):
            self.gaps.add(f"unseen-{call.syscall}", reason)
