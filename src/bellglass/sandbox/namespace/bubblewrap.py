"""The default sandbox: rootless namespaces, with bubblewrap around each command."""

import os
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from socket import socket

from bellglass.descriptors import memfd_create
from bellglass.sandbox import system
from bellglass.sandbox.files import Tree
from bellglass.sandbox.kernel.filters import pretend_chown
from bellglass.sandbox.namespace import landlock, read_only
from bellglass.sandbox.namespace.memory import MemoryMeter
from bellglass.sandbox.namespace.recorders.choice import RecorderChoice
from bellglass.sandbox.namespace.recorders.open_watch import OpenWatch
from bellglass.sandbox.namespace.supervisor import Supervisor
from bellglass.sandbox.outer.init import ROOT, STAGE
from bellglass.sandbox.outer.namespaces import Namespaces, open_files_limit
from bellglass.sandbox.outer.overlays import changes_in
from bellglass.sandbox.programs import find_program
from bellglass.sandbox.protocol import Blueprint, Exit, Launch, Node, Sink
from bellglass.sandbox.refusals import explain_failure
from bellglass.spec.spec import HOMES

# Enough for root to manage its own files and packages. They count only within the subject's user namespace.
_ROOT_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")
_LAUNCHER_PROCESSES = 5
_SHARED_MEMORY = "/dev/shm"
_SUBJECT_FAULTS = ("bwrap: execvp", "bwrap: Can't chdir")


class NamespaceSandbox(Tree):
    name = "namespace"

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._bwrap, self._prlimit = find_program("bwrap"), find_program("prlimit")
        self.notes: list[str] = []
        self._more_options: Sequence[str] = ()
        mounts = [*(() if blueprint.image else system.host_mounts()), *blueprint.mounts]
        ids = (os.geteuid(), os.getegid()) if blueprint.as_caller else None
        with ExitStack() as stack:
            choice = stack.enter_context(closing(RecorderChoice(blueprint.recorder)))
            hidden = system.hidden_paths(mounts)
            self.namespaces = Namespaces(blueprint.limits.disk_mb, mounts, blueprint.image, ids, hidden)
            stack.callback(self.namespaces.close)
            root = os.open("root", os.O_PATH, dir_fd=self.namespaces.stage)
            stack.callback(os.close, root)
            super().__init__(root, self.namespaces.ids, (mount.path for mount in mounts if mount.layers is None))
            self._shared_memory = Tree(self.namespaces.fds["shm"], self.namespaces.ids, ())
            self._populate()
            self._opens = stack.enter_context(closing(OpenWatch(self, blueprint.gaps)))
            self._recorder = choice.recorder(
                self.namespaces, self, blueprint.home or HOMES[blueprint.user], self.notes.append
            )
            if self._recorder:
                stack.callback(self._recorder.close)
            self._resources = stack.pop_all()
        self.listeners: Mapping[str, socket] = self.namespaces.listeners
        self.recorder = self._recorder.name if self._recorder else "none"
        self.versions = {"kernel": os.uname().release}
        if self._recorder:
            self.versions[self.recorder] = self._recorder.version

    def _populate(self) -> None:
        for name in ("/proc", "/dev"):
            self.remove(name)
            self.put([Node(name, "dir", 0o555)])
        if not self._blueprint.image:
            self._put_beside_mounts(system.host_files())
        passwd, group = (b"".join(self.read(f"/etc/{name}", 1 << 20)) for name in ("passwd", "group"))
        self._put_beside_mounts(system.run_files(self._blueprint.user, passwd, group))

    def _put_beside_mounts(self, nodes: Iterable[Node]) -> None:
        mounted = tuple(f"{mount.path}/" for mount in self._blueprint.mounts)
        self.put(node for node in nodes if not f"{node.path}/".startswith(mounted))

    def read_only_folder(self) -> read_only.ReadOnlyFolder:
        """Make the folder, which every later command has. Call it once."""
        folder = self._resources.enter_context(closing(read_only.ReadOnlyFolder(self.namespaces)))
        self._more_options = read_only.OPTIONS
        return folder

    def run(self, launch: Launch) -> Exit:
        complaint = bytearray()

        def hear(data: bytes) -> None:
            complaint.extend(data[: 4096 - len(complaint)])
            if callable(launch.stderr):
                launch.stderr(data)

        self._opens.begin(launch.decoys if self.recorder in ("strace", "ptrace") else ())
        with self.changing(), ExitStack() as stack:
            prefix, drain = self._record(stack, launch.step)
            status = _memory_file(stack, b"")
            sinks: dict[int, Sink] = {}
            limits = self._blueprint.limits
            memory = stack.enter_context(closing(MemoryMeter(self.namespaces, limits.memory_mb << 20, self._note)))
            with ExitStack() as theirs:
                streams = []
                for sink in (launch.stdout, hear if callable(launch.stderr) else launch.stderr):
                    if callable(sink):
                        read, write = self._pipe(stack, theirs)
                        sinks[read] = sink
                    streams.append(write if callable(sink) else sink)
                start = self._launcher(stack, launch, prefix, status, streams)
                # A process can have only one seccomp listener above it.
                launcher = stack.enter_context(start() if launch.notify else memory.start(start))
            result = Supervisor(self.namespaces, limits, launcher, status, drain, memory, sinks).follow(launch)
        message = complaint.decode(errors="replace")
        if result.ending == "unstarted" and message and not any(fault in message for fault in _SUBJECT_FAULTS):
            raise explain_failure(message)
        if result.ending == "crashed":
            self._blueprint.gaps.add("recorder-died", "the recorder or the sandbox was killed while the subject ran")
        return replace(result, opened=self._opens.opened())

    def walk(self, path: str, closed: Collection[str] = ()) -> Iterator[Node]:
        """`/dev/shm` lies apart from the other files, so only a walk that begins in it finds it."""
        if not _is_shared_memory(path):
            return super().walk(path, closed)
        nodes = self._shared_memory.walk(_within_shared_memory(path))
        return (replace(node, path=(_SHARED_MEMORY + node.path).rstrip("/")) for node in nodes)

    def read(self, path: str, most: int, offset: int = 0) -> Iterator[bytes]:
        if _is_shared_memory(path):
            return self._shared_memory.read(_within_shared_memory(path), most, offset)
        return super().read(path, most, offset)

    def has_attributes(self, path: str) -> bool:
        if _is_shared_memory(path):
            return self._shared_memory.has_attributes(_within_shared_memory(path))
        return super().has_attributes(path)

    def put(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if _is_shared_memory(node.path):
                self._shared_memory.put([replace(node, path=_within_shared_memory(node.path))])
            else:
                super().put([node])

    def remove(self, path: str) -> None:
        if _is_shared_memory(path):
            self._shared_memory.remove(_within_shared_memory(path))
        else:
            super().remove(path)

    def walk_own(self, path: str) -> Iterator[Node]:
        layered = {one.path: one for one in self._blueprint.mounts if one.layers is not None}
        for node in self.walk(path, layered):
            yield from changes_in(self.namespaces, layered[node.path]) if node.path in layered else [node]

    def _note(self, *notes: str) -> None:
        self.notes += [note for note in notes if note not in self.notes]

    def _pipe(self, ours: ExitStack, theirs: ExitStack) -> tuple[int, int]:
        read, write = os.pipe()
        ours.callback(os.close, read)
        theirs.callback(os.close, write)
        # Opening /dev/stdout opens the pipe again, which only its owner may do.
        os.fchown(write, *self.namespaces.ids)
        return read, write

    def _record(self, stack: ExitStack, step: int | None) -> tuple[Sequence[str], Callable[[], int]]:
        """Return the recorder's argv prefix, and a function that empties it and says how much it has written."""
        recorder = self._recorder
        if recorder is None or step is None:
            return (), lambda: 0
        output = stack.enter_context((self._blueprint.raw / f"{step:03}.{recorder.name}").open("xb"))

        def drain() -> int:
            recorder.drain()
            self._opens.drain()
            output.flush()
            return output.tell()

        prefix = recorder.begin(output)
        stack.callback(recorder.end)
        return prefix, drain

    def _launcher(
        self, stack: ExitStack, launch: Launch, prefix: Sequence[str], status: int, streams: Sequence[int]
    ) -> Callable[[], subprocess.Popen[bytes]]:
        confined = stack.enter_context(landlock.confine(launch.policy, launch.argv, launch.env, launch.notify))
        self._note(*confined.notes)
        fds = [status, *confined.fds]
        options = [*self._options(launch), *confined.options, "--remount-ro", "/dev", "--json-status-fd", str(status)]
        filters = [self._recorder.seccomp if self._recorder and launch.step is not None else b""]
        filters.append(pretend_chown() if self._blueprint.user == "root" else b"")
        for program in filter(None, filters):
            fds.append(_memory_file(stack, program))
            options += ["--add-seccomp-fd", str(fds[-1])]
        # Through a descriptor, so that the subject's environment is in no command line.
        fds.append(_memory_file(stack, b"".join(_encoded(option) + b"\0" for option in options)))
        rlimits = ["--core=0", f"--nproc={self._blueprint.limits.processes + _LAUNCHER_PROCESSES}", open_files_limit()]
        bwrap: list[str | bytes] = [self._bwrap, "--args", str(fds[-1]), "--", *map(_encoded, confined.argv)]
        return lambda: subprocess.Popen(
            [*self.namespaces.enter, self._prlimit, *rlimits, "--", *prefix, *bwrap],
            stdin=subprocess.DEVNULL if launch.stdin is None else launch.stdin,
            stdout=streams[0],
            stderr=streams[1],
            pass_fds=fds,
            env={},
            umask=0o022,
            start_new_session=True,
        )

    def _options(self, launch: Launch) -> Iterator[str]:
        user = self._blueprint.user
        yield from ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
        yield from ("--new-session", "--hostname", system.HOSTNAME)
        uid, gid = launch.ids or (system.IDS[user],) * 2
        yield from ("--uid", str(uid), "--gid", str(gid), "--cap-drop", "ALL")
        # One mount for home, workspace and /tmp, so that renames and hard links work as they do on a real machine.
        yield from ("--bind", ROOT, "/")
        if not uid:
            for capability in _ROOT_CAPABILITIES:
                yield from ("--cap-add", f"CAP_{capability}")
        elif not self._blueprint.image:
            yield from ("--ro-bind", f"{ROOT}/etc", "/etc")
        yield from ("--proc", "/proc", "--dev", "/dev", "--bind", f"{STAGE}/shm", _SHARED_MEMORY)
        yield from (*self._more_options, "--chdir", launch.cwd, "--clearenv")
        for name, value in launch.env.items():
            yield from ("--setenv", name, value)

    def close(self) -> None:
        self._resources.close()


def _is_shared_memory(path: str) -> bool:
    return f"{path}/".startswith(f"{_SHARED_MEMORY}/")


def _within_shared_memory(path: str) -> str:
    return path.removeprefix(_SHARED_MEMORY) or "/"


def _encoded(text: str) -> bytes:
    """The sandbox speaks UTF-8, whatever the host's locale."""
    return text.encode(errors="surrogateescape")


def _memory_file(stack: ExitStack, data: bytes) -> int:
    fd = memfd_create("bellglass")
    stack.callback(os.close, fd)
    os.pwrite(fd, data, 0)
    return fd
