"""One command of the subject, in a control group of its own."""

import os
import resource
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from bellglass.sandbox.vm.guest import linux
from bellglass.sandbox.vm.guest.audit import RECORDED, UNRECORDED


@dataclass(frozen=True)
class Subject:
    uid: int
    memory_mb: int
    processes: int
    cgroups: int
    """A descriptor of the root of the control groups, which are mounted nowhere that the subject can see."""


class Command:
    def __init__(
        self, subject: Subject, argv: Sequence[str], env: Mapping[str, str], cwd: str, recorded: bool, stdin: bool
    ) -> None:
        self._subject = subject
        self.status: int | None = None
        os.mkdir("subject", dir_fd=subject.cgroups)
        self._set("memory.max", subject.memory_mb << 20)
        self._set("memory.oom.group", 1)
        self._set("cgroup.max.descendants", 0)
        self._set("pids.max", min(subject.processes, 1 << 22))
        (self.stdout, out), (self.stderr, err), (self._failure, failed) = os.pipe(), os.pipe(), os.pipe()
        source, self.stdin = os.pipe() if stdin else (os.open("/dev/null", os.O_RDONLY), -1)
        self.pid = os.fork()
        if self.pid == 0:
            self._become(argv, env, cwd, recorded, (source, out, err), failed)
        for fd in (source, out, err, failed):
            os.close(fd)
        if stdin:
            os.set_blocking(self.stdin, False)

    def _become(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, recorded: bool, stdio: Sequence[int], failed: int
    ) -> NoReturn:
        uid = self._subject.uid
        try:
            for number, fd in enumerate(stdio):
                os.dup2(fd, number)
                if os.fstat(fd).st_rdev == 0:
                    # Or opening /dev/stdout would be refused.
                    os.fchown(fd, uid, uid)
            self._set("cgroup.procs", 0)
            os.setsid()
            os.setpriority(os.PRIO_PROCESS, 0, 0)
            os.umask(0o022)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 16, 1 << 16))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_NPROC, (-1, -1))
            login = os.open("/proc/self/loginuid", os.O_WRONLY)
            os.setgroups([])
            os.setresgid(uid, uid, uid)
            os.setresuid(uid, uid, uid)
            os.chdir(cwd)
            # Recording starts here, so that nothing of the manager's is charged to the subject.
            os.write(login, b"%d" % (RECORDED if recorded else UNRECORDED))
            os.execve(_find(argv[0], env), list(argv), {**env, "PWD": cwd})
        except BaseException as error:
            reason = f"{error.strerror}: {error.filename}" if isinstance(error, OSError) else repr(error)
            os.write(2, os.fsencode(f"bellglass: cannot start {argv[0]}: {reason}\n"))
            os.write(failed, b"!")
        finally:
            os._exit(127)

    def reap(self) -> None:
        """Collect the command, and the orphans that come to process 1."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.status = ended[1]

    def pause(self, paused: bool) -> None:
        self._set("cgroup.freeze", int(paused))

    def kill(self) -> None:
        self._set("cgroup.kill", 1)

    def alive(self) -> bool:
        return "populated 1" in self._get("cgroup.events")

    def processes(self) -> int:
        return len(self._get("cgroup.procs").split())

    def out_of_memory(self) -> bool:
        return "oom_kill 0\n" not in self._get("memory.events")

    def close(self) -> bool:
        """Say whether the command ever started. None of its processes may be alive."""
        started = not os.read(self._failure, 1)
        for fd in (self.stdin, self.stdout, self.stderr, self._failure):
            if fd >= 0:
                os.close(fd)
        os.rmdir("subject", dir_fd=self._subject.cgroups)
        return started

    def _set(self, name: str, value: int) -> None:
        linux.write(f"subject/{name}", str(value), self._subject.cgroups)

    def _get(self, name: str) -> str:
        return linux.read(f"subject/{name}", self._subject.cgroups)


def _find(name: str, env: Mapping[str, str]) -> str:
    places = [] if "/" in name else env.get("PATH", os.defpath).split(":")
    paths = (os.path.join(place, name) for place in places)
    found = next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)
    return found or (os.path.join(places[0], name) if places else name)
