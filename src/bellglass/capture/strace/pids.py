"""Telling which process a clone made.

strace starts each line with a pid of its own namespace, but prints clone's result as the subject saw it. Its
`--pidns-translation` reads all of /proc for every fork, so 600 processes would take many seconds. In our sandbox
nothing else forks in either namespace, and the two numbers stay a fixed distance apart until one of them wraps.
"""

from collections.abc import Collection

from bellglass.capture.activity import Activity, Call, Task


class ChildPids:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._distance: int | None = None
        self._newest = 0
        self._nested: set[int] = set()
        """Processes in a pid namespace of the subject's own making, where no fixed distance holds."""
        self.nesting: set[int] = set()
        """Processes whose children will be in such a namespace."""
        self._silent: dict[int, tuple[Task, int]] = {}
        """The parent and inner pid of each child that has not been heard from."""

    def child_of(self, parent: Task, inner: int, arguments: str, waiting: Collection[int]) -> int:
        """Return strace's pid for a clone that returned `inner`. `waiting` are pids with no known parent yet."""
        if self._distance is None:
            # bubblewrap's first clone, seen from outside, makes the subject's process 1.
            self._distance, child = inner - 1, inner
        elif parent.pid in self._nested:
            child = min(waiting, default=self._newest + 1)
        else:
            child = inner + self._distance
        self._nested.discard(child)
        if self._newest and (parent.pid in self._nested or parent.pid in self.nesting or "CLONE_NEWPID" in arguments):
            self._nested.add(child)
        self._newest = max(child, self._newest) if abs(child - self._newest) < 1000 else child
        self._silent[child] = parent, inner
        return child

    def heard(self, pid: int) -> None:
        self._silent.pop(pid, None)

    def adopt(self, pid: int, time: float) -> None:
        """A pid that no clone was thought to have made is the newest silent child, under its true number."""
        if not self._silent:
            return
        wrong, (parent, inner) = self._silent.popitem()
        thread = self._activity.tasks.get(wrong) is parent
        self._activity.exited(wrong, time, {})
        self._activity.spawned(Call(parent, time, "clone"), pid, thread)
        self._newest = pid
        if wrong in self._nested:
            self._nested.add(pid)
        if parent.pid not in self._nested:
            self._distance = pid - inner
