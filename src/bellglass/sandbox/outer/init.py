"""Builds a run's namespaces, hands them to Bellglass, and stays on as their process 1.

It is a script of its own, run with `python -I -S`, because only a process with one thread can enter a user namespace.
From then on it makes the sockets that the gateway asks for. It ends when its socket to Bellglass closes, even by
SIGKILL, and the kernel then ends every process of the run.
"""

import array
import ctypes
import marshal
import os
import resource
import stat
import sys
from _signal import SIGCHLD, signal  # type: ignore[import-not-found]
from _socket import CMSG_LEN, SCM_RIGHTS, SOL_SOCKET, socket

STAGE = "/dev/shm"
"""The run's own tmpfs. It covers a folder that every system has and that holds no programs."""
ROOT = f"{STAGE}/root"
"""Where mounts and an image appear, as seen by a program that `Namespaces.enter` runs."""
CHANGES = "changes"
"""Within `STAGE`: what is written to each overlay, under the path at which that is mounted."""

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND, MS_REC, MS_PRIVATE = 2, 4, 8, 0x1000, 0x4000, 0x40000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
PR_SET_DUMPABLE = 4

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, what: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    checked(libc.mount(*arguments), f"mount {kind or target}")


def bind(proc: int, source: int, target: str, writable: bool) -> None:
    if stat.S_ISDIR(os.fstat(source).st_mode):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY, 0o644))
    os.fchdir(proc)
    mount(f"self/fd/{source}", target, "", MS_BIND | MS_REC)
    if not writable:
        make_read_only(target, AT_RECURSIVE)


def make_read_only(target: str, flags: int) -> None:
    attributes = (ctypes.c_uint64 * 4)(MOUNT_ATTR_RDONLY)
    size = ctypes.c_size_t(ctypes.sizeof(attributes))
    checked(libc.syscall(SYS_MOUNT_SETATTR, AT_FDCWD, os.fsencode(target), flags, attributes, size), "mount_setattr")


def lay_out(proc: int, empty: int, binds: list[tuple[int | None, str, bool]]) -> None:
    """Mount each source, and cover the target of each `None`. What this user cannot reach, the subject cannot."""
    covers = set()
    for source, target, writable in binds:
        if source is not None:
            bind(proc, source, target, writable)
            covers.discard(target)
        elif os.path.isdir(target):
            mount("cover", target, "tmpfs", MS_NOSUID | MS_NODEV, "size=4k,mode=755")
            covers.add(target)
        elif os.path.exists(target):
            bind(proc, empty, target, False)
    # Only now, as later mounts may have needed their mount points made in them.
    for target in covers:
        make_read_only(target, 0)


def overlay(target: str, layers: list[int]) -> None:
    """Mount folders as one, the last on top. If their file system cannot be a layer, `target` is left empty."""
    folders = f"{STAGE}/{CHANGES}{target}", f"{STAGE}/work-{layers[0]}"
    for folder in (*folders, ROOT + target):
        os.makedirs(folder, exist_ok=True)
    upper, work = (os.open(folder, os.O_PATH) for folder in folders)
    # Bare numbers: hundreds fit the one page of options, no name can add an option, and no host path is shown.
    os.chdir("/proc/self/fd")
    options = f"lowerdir={':'.join(map(str, reversed(layers)))},upperdir={upper},workdir={work},userxattr"
    flags = ctypes.c_ulong(MS_NOSUID | MS_NODEV)
    libc.mount(b"layers", os.fsencode(ROOT + target), b"overlay", flags, options.encode())
    for descriptor in (*layers, upper, work):
        os.close(descriptor)


def reap(*_: object) -> None:
    """Waiting for orphans, rather than ignoring them, passes their CPU time on to Bellglass."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return


def hand_out(channel: socket, made: list[socket]) -> None:
    try:
        channel.sendmsg([b"done"], [(SOL_SOCKET, SCM_RIGHTS, array.array("i", [each.fileno() for each in made]))])
    finally:
        for each in made:
            each.close()


def serve(channel: socket) -> None:
    sys.path.append(os.path.dirname(__file__))
    from wiring import answer, wire  # type: ignore[import-not-found]

    sys.path.pop()
    checked(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID), "unshare")
    channel.send(b"map")
    [(_, _, descriptor)] = channel.recvmsg(16, CMSG_LEN(4))[1]
    with open(int.from_bytes(descriptor, sys.byteorder), "rb") as plan:
        disk_mb, image, binds, layered, as_root, routes, programs = marshal.loads(plan.read())
    # Sources are opened while this is still the user who named them, who may be the only one able to reach them.
    sources = [(os.open(path, os.O_PATH) if path else None, target, writable) for path, target, writable in binds]
    lower = os.open(image, os.O_PATH) if image else None
    overlays = [(target, [os.open(path, os.O_PATH) for path in paths]) for target, paths in layered]
    if as_root:
        os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    if child := os.fork():
        channel.close()
        os.waitpid(child, 0)
        return

    os.umask(0o022)
    mount("none", "/", "", MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC)
    disk = f"size={disk_mb}m,nr_inodes={disk_mb * 256 + 4096},mode=755"
    mount("stage", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, disk)
    for name in ("root", "shm", "upper", "work"):
        os.mkdir(f"{STAGE}/{name}")
    with open("/proc/self/mountinfo", "rb") as mounts:
        devices = {line.split()[2].decode() for line in mounts}
    # Apart from the rest, so that it can be counted as memory.
    mount("shm", f"{STAGE}/shm", "tmpfs", MS_NOSUID | MS_NODEV, disk)
    os.mknod(f"{STAGE}/empty", 0o444)
    empty = os.open(f"{STAGE}/empty", os.O_PATH)
    if lower is not None:
        layers = f"lowerdir=/proc/self/fd/{lower},upperdir={STAGE}/upper,workdir={STAGE}/work,userxattr"
        mount("image", ROOT, "overlay", MS_NOSUID | MS_NODEV, layers)
    for target, folders in overlays:
        overlay(target, folders)

    # Above the subject's: see `namespaces.open_files_limit`.
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    listeners = wire(*routes, programs)
    fds = {name: os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "mnt", "net", "pid")}
    fds |= {name: os.open(path, os.O_RDONLY) for name, path in (("stage", STAGE), ("shm", f"{STAGE}/shm"))}
    fds["proc"] = os.open("/proc", os.O_RDONLY)
    # From here on, a symbolic link in an image cannot lead a mount point out of it.
    os.chroot(ROOT)
    lay_out(fds["proc"], empty, sources)
    passed = array.array("i", [*fds.values(), *(listener.fileno() for listener in listeners.values())])
    channel.sendmsg([marshal.dumps((list(fds), list(listeners), devices))], [(SOL_SOCKET, SCM_RIGHTS, passed)])
    for listener in listeners.values():
        listener.close()
    signal(SIGCHLD, reap)
    while request := channel.recv(256):
        try:
            hand_out(channel, answer(request.decode(), programs))
        except OSError as error:
            channel.send(str(error).encode())


if __name__ == "__main__":
    try:
        serve(socket(fileno=int(sys.argv[1])))
    except Exception as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
    os._exit(0)
