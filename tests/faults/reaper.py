"""Runs a command as the parent of all its orphans, and so knows for certain whether it left a process.

Usage: reaper.py FILE COMMAND... It writes the command's pid to FILE.pid, and what was left running to FILE.left.
Under REAPER_LAZY it reaps no orphan while the command runs, like process 1 of many containers.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 60


def adopt_orphans():
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def end_leftovers(patience=PATIENCE):
    """Give this process's children time to end. Kill those that do not, and return their command lines."""
    deadline, left = time.monotonic() + patience, {}
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            time.sleep(0.01)
            if time.monotonic() > deadline:
                for pid in _read(f"/proc/self/task/{os.getpid()}/children").split():
                    # In the middle of `execve`, a process has no command line.
                    left.setdefault(pid, _read(f"/proc/{pid}/cmdline").replace("\0", " ").strip() or f"pid {pid}")
                    os.kill(int(pid), signal.SIGKILL)
    return list(left.values())


def _read(path):
    with open(path, errors="replace") as file:
        return file.read()


def _write(path, text):
    with open(f"{path}.new", "w") as file:
        file.write(text)
    os.rename(f"{path}.new", path)


if __name__ == "__main__":
    name, *command = sys.argv[1:]
    adopt_orphans()
    # A test run in the background inherits an ignored SIGINT.
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGINT, signal.SIGHUP, signal.SIGPIPE])
    _write(f"{name}.pid", str(child))
    while (ended := os.waitpid(child if "REAPER_LAZY" in os.environ else -1, 0))[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    _write(f"{name}.left", "\n".join(end_leftovers(float(os.environ.get("REAPER_PATIENCE", PATIENCE)))))
    sys.exit(code if code >= 0 else 128 - code)
