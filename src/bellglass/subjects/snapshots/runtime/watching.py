"""Running imports while noting all that they depend on, and stopping before they do anything of note."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from .conditions import Unfit, process_state, stamp
from .quiet import is_kernels, may_change, may_read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_ACTS = {
    *("os.system", "os.exec", "os.spawn", "os.fork", "os.forkpty", "os.kill", "os.symlink", "os.truncate"),
    *("socket.connect", "socket.sendto", "socket.sendmsg", "socket.gethostbyname"),
    *("socket.gethostbyaddr", "builtins.input"),
}
_CHANGES = {"os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.chmod", "os.chown", "os.utime"}
_PROBES = ("stat", "lstat", "access")
"""These raise no audit event."""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_RUNS = ("cpython.run_command", "cpython.run_file")
_COMMAND = ("argv", "orig_argv")


def give_up(reason: object, survey: str = "") -> NoReturn:
    os.write(1, f"Not saved: {reason}\n{survey}".encode(errors="replace"))
    os._exit(0)


class Watch:
    """It is saved with the process, and so goes on from there when a snapshot is made on top of another."""

    def __init__(self) -> None:
        self.modules = {"sitecustomize", "usercustomize"}
        """The top-level names that were looked for."""
        self.variables: set[str] = set()
        """The empty name stands for all."""
        self.paths: dict[str, bool] = dict.fromkeys(sys.path, True)
        """Each with whether it was listed."""
        self.asked_for_command = False
        """Then they suit only a command that is the same as this one but for its code."""
        self.front: list[str] = []
        """The folders that they put first on the path."""
        self._quiet: dict[str, tuple[str, ...]] = {}
        sys.addaudithook(self._hear)

    def run(self, code: str, quiet: dict[str, tuple[str, ...]]) -> None:
        """`quiet` says what imports may do: see `Quiet.rules`."""
        state, path, environ = process_state(), sys.path[:], type(os.environ)
        originals: list[tuple[Any, str, Any]] = [(os, name, getattr(os, name)) for name in _PROBES]
        originals += [(environ, name, getattr(environ, name)) for name in ("__getitem__", "__iter__")]
        for owner, name, real in originals:
            setattr(owner, name, self._noting(real, self._look if owner is os else self._read_variable))
        sys.meta_path.insert(0, self)
        # Each start has its own command. A module asks its `__getattr__` for what it lacks.
        command, modules = {name: vars(sys).pop(name) for name in _COMMAND}, (sys, sys.modules["__main__"])
        for module, names in zip(modules, (_COMMAND, ("__file__",)), strict=True):
            vars(module)["__getattr__"] = self._asking(names, command)
        # Each start has its own input too. Whoever reads this one, in whatever language, takes its only byte.
        kept, (reading, writing) = os.dup(0), os.pipe()
        os.write(writing, b"\n")
        os.dup2(reading, 0)
        os.close(writing)
        self._quiet = quiet
        try:
            # A library that fails half-way has still loaded the rest, and each warm start meets its error again.
            if (error := _failure(code)) and _failure(code) != error:
                raise Unfit("it fails in another way each time")
        finally:
            self._quiet = {}
            vars(sys).update(command)
            for module in modules:
                del module.__getattr__
            sys.meta_path.remove(self)
            for owner, name, real in originals:
                setattr(owner, name, real)
            is_unread = os.read(reading, 1)
            os.dup2(kept, 0)
            os.close(kept)
            os.close(reading)
        if not is_unread:
            raise Unfit("it reads its input")
        if process_state() != state or any(_signal.getitimer(_signal.ITIMER_REAL)):
            raise Unfit("it changed the process's settings, or kept a file open")
        if (at := next((at for at in range(len(sys.path)) if sys.path[at : at + len(path)] == path), None)) is None:
            raise Unfit("it rearranged the path")
        self.front[:0] = sys.path[:at]
        self.paths |= dict.fromkeys(map(os.path.abspath, sys.path), True)
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        raise Unfit("it left a process")

    def stamps(self, mapped: list[str]) -> list[tuple[str, bool, object]]:
        """Return the stamp of each file that is mapped, or that was used and could change."""
        sources = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        paths = {source: False for source in sources if isinstance(source, str)} | self.paths
        for folder in filter(os.path.isdir, sys.path):
            paths |= {f"{folder}/{name}": False for name in os.listdir(folder) if name.endswith(".pth")}
        fixed = {folder for folder in set(map(os.path.dirname, paths)) if _is_read_only(folder)}
        paths = {path: listed for path, listed in paths.items() if os.path.dirname(path) not in fixed}
        paths |= dict.fromkeys(mapped, False)
        return [(path, listed, stamp(path, listed)) for path, listed in paths.items() if not is_kernels(path)]

    def find_spec(self, name: str, *_: object) -> None:
        self.modules.add(name.partition(".")[0])

    def _asking(self, names: tuple[str, ...], command: dict[str, Any]) -> Callable[[str], Any]:
        def missing(name: str) -> Any:
            if name in names:
                self.asked_for_command = True
                if name == "orig_argv":
                    give_up("it asks for the command's code")
                if name in command:
                    return command[name]
            raise AttributeError(name)

        return missing

    def _noting(self, real: Callable[..., Any], note: Callable[..., object]) -> Callable[..., Any]:
        def noting(*arguments: Any, **keywords: Any) -> Any:
            if self._quiet:
                note(*arguments[:2])
            return real(*arguments, **keywords)

        # A library may ask what the function supports, and keep the answer.
        for supporting in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            supporting.update([noting] * (real in supporting))
        return noting

    def _read_variable(self, _: object, name: str | bytes = "") -> None:
        self.variables.add(os.fsdecode(name))

    def _look(self, name: Any = ".", *_: object) -> str:
        if isinstance(name, int):
            return ""
        path = os.path.abspath(os.fsdecode("." if name is None else name))
        self.paths.setdefault(path, False)
        return path

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _RUNS and self.front and sys.path[1 : len(self.front) + 1] == self.front:
            # Python has just put the script's folder first. The imports would have come after that.
            sys.path.insert(len(self.front), sys.path.pop(0))
        if not (quiet := self._quiet):
            return
        if event in _ACTS or (event == "socket.getaddrinfo" and not _is_address(arguments[0])):
            give_up(f"it calls {event}")
        elif event in ("subprocess.Popen", "os.posix_spawn"):
            if (program := os.path.basename(os.fsdecode(arguments[0]))) not in quiet["programs"]:
                give_up(f"it starts {program}")
        elif event in _CHANGES or (event == "open" and arguments[2] & _WRITING):
            path, makes_folder = self._look(arguments[0]), event == "os.mkdir"
            # To ask for a folder that is there, or whose parent is not, changes nothing.
            is_idle = makes_folder and (os.path.isdir(path) or not os.path.isdir(self._look(os.path.dirname(path))))
            if path and not may_change(path, quiet) and not is_idle:
                give_up(f"it changes {path}")
        elif event in ("open", "os.listdir", "os.scandir") and (path := self._look(arguments[0])):
            self.paths[path] |= event != "open"
            if not may_read(path, quiet) and os.path.exists(path):
                give_up(f"it reads {path}")


def _failure(code: str) -> str:
    try:
        exec(code, {"__name__": "__main__"})
    except ModuleNotFoundError as error:
        if f"import {error.name}" in code.splitlines():
            raise
        return str(error)
    return ""


def _is_address(host: object) -> bool:
    return isinstance(host, str) and (":" in host or host.replace(".", "").isdigit())


def _is_read_only(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.statvfs(folder).f_flag & os.ST_RDONLY)
