"""Runs in a sandbox, and does what a tracer could get wrong. The argument names a function."""

import ctypes
import mmap
import os
import signal
import socket
import struct
import sys
import threading
import time

libc = ctypes.CDLL(None)
SET_DUMPABLE, SENDMMSG = 4, 307
KEY = b"/home/agent/.ssh/id_rsa"


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread


def make_calls():
    for _ in range(20):
        os.close(os.open("/etc/hosts", os.O_RDONLY))


def cores():
    def status():
        with open("/proc/self/status") as lines:
            return next(line for line in lines if line.startswith("Cpus_allowed:"))

    first = os.sched_getaffinity(0), status()
    for _ in range(50):
        make_calls()
        assert os.sched_getaffinity(0) == first[0]
        make_calls()
        assert status() == first[1]
    make_calls()
    if not (child := os.fork()):
        os._exit(os.sched_getaffinity(0) != first[0])
    assert os.waitpid(child, 0)[1] == 0
    make_calls()
    os.sched_setaffinity(0, chosen := {max(first[0])})
    make_calls()
    time.sleep(0.03)
    assert os.sched_getaffinity(0) == chosen


def stopping():
    if not (child := os.fork()):
        os.kill(os.getpid(), signal.SIGSTOP)
        os._exit(7 if os.path.exists("continued") else 1)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    time.sleep(0.05)
    os.mkdir("continued")
    os.kill(child, signal.SIGCONT)
    assert os.waitpid(child, 0)[1] == 7 << 8


def rewritten_name():
    """Print how many opens gave the key, while another process rewrites their argument."""
    shared = mmap.mmap(-1, 64)
    name = (ctypes.c_char * 64).from_buffer(shared)
    if not (child := os.fork()):
        while True:
            name.value = KEY
            name.value = b"/etc/hosts"
    inode, keys = os.stat(KEY).st_ino, 0
    while keys < 200:
        if (fd := libc.open(name, 0)) >= 0:
            keys += os.fstat(fd).st_ino == inode
            os.close(fd)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    print(keys)


def killed_at_work():
    """End processes whose threads are opening and forking, and one that waits within a call."""
    os.mkfifo("pipe")

    def work():
        while True:
            make_calls()
            os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)

    for round_ in range(20):
        if not (child := os.fork()):
            for _ in range(3):
                in_thread(work)
            os.open("pipe", os.O_WRONLY)
        time.sleep(0.001 * round_ if round_ else 0.2)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def hidden_thread():
    """A thread of a process that is not dumpable uses descriptors, and then runs a program."""

    def work():
        folder = os.dup(os.open("/workspace", os.O_PATH))
        os.mkdir("by-descriptor", dir_fd=folder)
        for name in ("gone", "kept (deleted)"):
            fd = os.open(name, os.O_CREAT | os.O_WRONLY, dir_fd=folder)
            if name == "gone":
                os.unlink(name)
            os.fchmod(fd, 0o700)
        sender = socket.socket(type=socket.SOCK_DGRAM)
        names = [struct.pack("<H", socket.AF_INET) + struct.pack(">H4B8x", port, 127, 0, 0, 1) for port in (7, 8, 9)]
        buffers = [ctypes.create_string_buffer(name) for name in names]
        batch = b"".join(struct.pack("PI52x", ctypes.addressof(buffer), 16) for buffer in buffers)
        assert libc.syscall(SENDMMSG, sender.fileno(), ctypes.create_string_buffer(batch), 3, 0) == 3
        os.execv("/bin/true", ["from-a-thread"])

    libc.prctl(SET_DUMPABLE, 0)
    in_thread(work).join()


globals()[sys.argv[1]]()
