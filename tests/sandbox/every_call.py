"""Runs in a sandbox, and makes each call on files by its number. The numbers come as JSON in the first argument."""

import ctypes
import json
import os
import sys

HERE, NOFOLLOW, REMOVEDIR, FOLLOW, EXCHANGE = -100, 0x100, 0x200, 0x400, 2
numbers, libc = json.loads(sys.argv[1]), ctypes.CDLL(None)


def call(name, *arguments):
    given = (value.encode() if isinstance(value, str) else ctypes.c_long(value) for value in arguments)
    return libc.syscall(numbers[name], *given)


call("mkdir", "d", 0o700)
folder = os.open("d", os.O_PATH)
call("mkdirat", folder, "e", 0o755)
file = call("creat", "d/f", 0o600)
call("open", "d/f", os.O_WRONLY | os.O_APPEND)
call("openat", folder, "g", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
call("symlink", "f", "d/soft")
call("symlinkat", "g", folder, "softer")
call("truncate", "d/soft", 0)
call("mknod", "pipe", 0o10600, 0)
call("mknodat", folder, "pipe", 0o10600, 0)
call("chmod", "d/soft", 0o700)
call("fchmod", file, 0o600)
call("fchmodat", folder, "softer", 0o700)
call("chown", "d/soft", -1, -1)
call("lchown", "d/soft", -1, -1)
call("fchownat", folder, "soft", -1, -1, NOFOLLOW)
call("utime", "d/soft", 0)
call("utimes", "d/softer", 0)
call("futimesat", folder, "soft", 0)
call("utimensat", folder, "softer", 0, NOFOLLOW)
# A value that reads like a flag is no flag.
call("setxattr", "d/soft", "user.a", "AT_SYMLINK_NOFOLLOW", 19, 0)
call("lsetxattr", "d/soft", "user.a", "b", 1, 0)
call("link", "d/f", "hard")
call("linkat", folder, "softer", HERE, "harder", FOLLOW)
call("rename", "hard", "a")
call("renameat", HERE, "harder", folder, "b")
call("renameat2", HERE, "a", folder, "b", EXCHANGE)
call("unlink", "d/soft")
call("unlinkat", folder, "e", REMOVEDIR)
call("mkdir", "gone", 0o755)
call("rmdir", "gone")
