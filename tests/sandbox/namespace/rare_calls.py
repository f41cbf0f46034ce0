"""Runs in a sandbox, and makes the calls that not every kernel or recorder has."""

import ctypes
import mmap
import os
import struct

HERE, NOFOLLOW, BELOW_4_GB = -100, 0x100, 0x40
UMOUNT, SOCKETCALL, UTIMENSAT_TIME64, FCHMODAT2, LISTEN = 22, 102, 412, 452, 4
page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE | BELOW_4_GB, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
start = ctypes.addressof(ctypes.c_char.from_buffer(page))


def as_i386(*registers):
    # push rbx; mov to eax, ebx, ecx, edx and esi; int 0x80; pop rbx; ret
    moves = (struct.pack("<Bi", *move) for move in zip(b"\xb8\xbb\xb9\xba\xbe", registers, strict=False))
    page.seek(0)
    page.write(b"\x53" + b"".join(moves) + b"\xcd\x80\x5b\xc3")
    ctypes.CFUNCTYPE(ctypes.c_int)(start)()


def stored(data):
    page[100 : 100 + len(data)] = data
    return start + 100


os.symlink("file", "soft")
os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY | os.O_EXCL, 0o600))
as_i386(UTIMENSAT_TIME64, HERE, stored(b"soft\0"), 0, NOFOLLOW)
as_i386(UMOUNT, stored(b"/tmp\0"))
as_i386(SOCKETCALL, LISTEN, stored(struct.pack("<ii", -1, 0)))
ctypes.CDLL(None).syscall(FCHMODAT2, HERE, b"soft", 0o600, NOFOLLOW)
