"""Who made an audited call. Audit has no record of a process starting, only of calls that name it or its parent."""

from dataclasses import dataclass

from bellglass.capture.abi import NAMESPACES, ending
from bellglass.capture.activity import Activity, Call, Task
from bellglass.capture.audit.records import number
from bellglass.capture.audit.syscall import Syscall
from bellglass.capture.interpreter import remember

_CLONE_THREAD = 0x10000
_REMEMBERED = 1024
_MOST_LIVE = 1 << 16
_IDS = ("uid", "euid", "suid", "fsuid", "gid", "egid", "sgid", "fsgid")


@dataclass(slots=True)
class _Process:
    task: Task
    parent: int
    exe: str = ""
    ids: tuple[str | None, ...] = ()
    early: bool = False
    """It spoke before its parent's clone returned, as the child of a vfork always does."""


class Processes:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._live: dict[int, _Process] = {}
        self._ended: dict[int, _Process] = {}
        # A user's own rules seldom record exits, so there the least recently heard from are forgotten early.
        self._most_live = _REMEMBERED if activity.context.imported else _MOST_LIVE
        self.saw_exits = False

    def caller(self, time: float, syscall: Syscall, executing: bool) -> Task:
        pid, parent = number(syscall.fields.get("pid")), number(syscall.fields.get("ppid"))
        late = self._ended.get(pid)
        # A thread may still finish a call after its process's first thread has gone.
        if pid not in self._live and late and not executing and parent in (late.parent, 1):
            return late.task
        process = self._live.pop(pid, None) or self._meet(time, pid, parent)
        self._keep(process)
        if (exe := syscall.program) and exe != process.exe:
            process.exe = exe
            if not executing or not process.task.program:
                process.task.program = exe
        return process.task

    def _meet(self, time: float, pid: int, parent: int) -> _Process:
        if known := self._live.get(parent) or self._ended.get(parent):
            return self._spawn(Call(known.task, time, "clone"), known, pid, early=True)
        self._activity.tasks.pop(pid, None)
        return _Process(self._activity.task(pid), parent)

    def _spawn(self, call: Call, parent: _Process, child: int, early: bool) -> _Process:
        self._activity.spawned(call, child)
        self._ended.pop(child, None)
        return _Process(self._activity.tasks[child], parent.task.pid, parent.exe, parent.ids, early)

    def _keep(self, process: _Process) -> None:
        self._live[process.task.pid] = process
        if len(self._live) > self._most_live:
            oldest = next(iter(self._live))
            del self._live[oldest]
            self._activity.tasks.pop(oldest, None)

    def clone(self, call: Call, child: int, flags: int) -> None:
        if flags & NAMESPACES["CLONE_NEWUSER"]:
            self._activity.add(call, "privilege", "clone(CLONE_NEWUSER)")
        parent = self._live.get(call.task.pid)
        known = self._live.get(child) or self._ended.get(child)
        if call.error:
            self._activity.spawned(call, child)
        elif known and known.early:
            known.early = False
        # clone3 hides whether it made a thread, and a low number is from another pid namespace. Such a child is met
        # when it first speaks.
        elif parent and call.syscall != "clone3" and not flags & _CLONE_THREAD and child > call.task.pid:
            self._keep(self._spawn(call, parent, child, early=False))

    def keeps_ids(self, call: Call, syscall: Syscall) -> bool:
        process = self._live.get(call.task.pid)
        return process is not None and process.ids == _ids(syscall)

    def note_ids(self, task: Task, syscall: Syscall) -> None:
        if process := self._live.get(task.pid):
            process.ids = _ids(syscall)

    def exited(self, time: float, pid: int, status: int) -> None:
        """`status` is as `wait` gives it."""
        self.saw_exits = True
        if process := self._live.pop(pid, None):
            self._activity.exited(pid, time, ending(status))
            remember(self._ended, pid, process, _REMEMBERED)


def _ids(syscall: Syscall) -> tuple[str | None, ...]:
    return tuple(map(syscall.fields.get, _IDS))
