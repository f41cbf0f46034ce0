"""Linux's constants and structures, from the kernel's headers. They are Linux's, whatever reads a log."""

import ipaddress

X86_64, I386, AARCH64 = 0xC000003E, 0x40000003, 0xC00000B7
X32 = 1 << 30
"""Set in the numbers of x32 calls, which come under x86-64's architecture."""
AT_FDCWD, PATH_MAX = -100, 4096
AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
RENAME_EXCHANGE, NEW_LISTENER = 2, 8
F_DUPFD = (0, 1030)
"""The commands of `fcntl` that copy a descriptor."""

_ERRORS = """
    EPERM=1 ENOENT=2 ESRCH=3 EINTR=4 EIO=5 ENXIO=6 E2BIG=7 ENOEXEC=8 EBADF=9 ECHILD=10 EAGAIN=11 ENOMEM=12 EACCES=13
    EFAULT=14 ENOTBLK=15 EBUSY=16 EEXIST=17 EXDEV=18 ENODEV=19 ENOTDIR=20 EISDIR=21 EINVAL=22 ENFILE=23 EMFILE=24
    ENOTTY=25 ETXTBSY=26 EFBIG=27 ENOSPC=28 ESPIPE=29 EROFS=30 EMLINK=31 EPIPE=32 EDOM=33 ERANGE=34 EDEADLK=35
    ENAMETOOLONG=36 ENOLCK=37 ENOSYS=38 ENOTEMPTY=39 ELOOP=40 EOVERFLOW=75 ENOTSOCK=88 EDESTADDRREQ=89 EMSGSIZE=90
    EPROTOTYPE=91 ENOPROTOOPT=92 EPROTONOSUPPORT=93 ESOCKTNOSUPPORT=94 EOPNOTSUPP=95 EPFNOSUPPORT=96 EAFNOSUPPORT=97
    EADDRINUSE=98 EADDRNOTAVAIL=99 ENETDOWN=100 ENETUNREACH=101 ENETRESET=102 ECONNABORTED=103 ECONNRESET=104
    ENOBUFS=105 EISCONN=106 ENOTCONN=107 ESHUTDOWN=108 ETOOMANYREFS=109 ETIMEDOUT=110 ECONNREFUSED=111 EHOSTDOWN=112
    EHOSTUNREACH=113 EALREADY=114 EINPROGRESS=115 EDQUOT=122
"""
_AUDIT_TYPES = """
    LOGIN=1006 TRUSTED_APP=1121 USER_CMD=1123 SYSCALL=1300 PATH=1302 SOCKETCALL=1304 CONFIG_CHANGE=1305 SOCKADDR=1306
    CWD=1307 EXECVE=1309 CAPSET=1322 SECCOMP=1326 PROCTITLE=1327 URINGOP=1336 OPENAT2=1337 ANOM_ABEND=1701
"""
ERRORS, AUDIT_TYPES = (
    {int(number): name for name, number in (entry.split("=") for entry in table.split())}
    for table in (_ERRORS, _AUDIT_TYPES)
)
_SIGNALS = """
    HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU
    XFSZ VTALRM PROF WINCH IO PWR SYS RTMIN
"""
SOCKETCALLS = {1: "socket", 2: "bind", 3: "connect", 4: "listen", 11: "sendto", 16: "sendmsg", 20: "sendmmsg"}
NAMESPACES = {
    "CLONE_NEWNS": 0x20000,
    "CLONE_NEWCGROUP": 0x2000000,
    "CLONE_NEWUTS": 0x4000000,
    "CLONE_NEWIPC": 0x8000000,
    "CLONE_NEWUSER": 0x10000000,
    "CLONE_NEWPID": 0x20000000,
    "CLONE_NEWNET": 0x40000000,
}

_AF_UNIX, _AF_INET, _AF_INET6, _AF_VSOCK = 1, 2, 10, 40
_OPEN_FLAGS = {
    "O_WRONLY": 0o1,
    "O_RDWR": 0o2,
    "O_CREAT": 0o100,
    "O_EXCL": 0o200,
    "O_TRUNC": 0o1000,
    "O_APPEND": 0o2000,
    "O_DIRECTORY": 0o200000,
    "O_NOFOLLOW": 0o400000,
    "O_PATH": 0o10000000,
    "O_TMPFILE": 0o20000000,
}
_ARM_OPEN_FLAGS = _OPEN_FLAGS | {"O_DIRECTORY": 0o40000, "O_NOFOLLOW": 0o100000}
FLAGS = _OPEN_FLAGS | {
    "AT_SYMLINK_NOFOLLOW": AT_SYMLINK_NOFOLLOW,
    "AT_SYMLINK_FOLLOW": AT_SYMLINK_FOLLOW,
    "AT_REMOVEDIR": AT_REMOVEDIR,
    "RENAME_EXCHANGE": RENAME_EXCHANGE,
    "SECCOMP_FILTER_FLAG_NEW_LISTENER": NEW_LISTENER,
}


def signed(register: int) -> int:
    """Return an argument that is a C `int`, whatever the rest of its register held."""
    return ((register + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)


def error_name(result: int) -> str:
    return ERRORS.get(-result) or f"errno {-result}"


def ending(status: int) -> dict[str, int | str]:
    """Return a process's code or signal, from a status as `wait` gives it. Signals are named as by strace."""
    signal, names = status & 0x7F, _SIGNALS.split()
    if not signal:
        return {"code": status >> 8 & 0xFF}
    return {"signal": f"SIG{names[signal - 1]}" if signal <= len(names) else f"SIGRT_{signal - len(names)}"}


def open_flags(arch: int, bits: int) -> list[str]:
    return [name for name, bit in (_ARM_OPEN_FLAGS if arch == AARCH64 else _OPEN_FLAGS).items() if bits & bit]


def unix_address(name: str, abstract: bool) -> str:
    """`@` marks an abstract socket, so a file whose name begins with one must not pass for that."""
    return f"unix:@{name}" if abstract else f"unix:./{name}" if name.startswith("@") else f"unix:{name}"


def socket_address(raw: bytes) -> str | None:
    """Return `ip:port`, `[ip]:port`, `unix:NAME` or `vsock:CID:PORT`; nothing for other families; `None` if cut."""
    if len(raw) < 2:
        return None
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == _AF_INET:
        return f"{ipaddress.IPv4Address(raw[4:8])}:{port}" if len(raw) >= 8 else None
    if family == _AF_INET6:
        if len(raw) < 24:
            return None
        address = ipaddress.IPv6Address(raw[8:24])
        return f"[::ffff:{address.ipv4_mapped}]:{port}" if address.ipv4_mapped else f"[{address}]:{port}"
    if family == _AF_UNIX and len(raw) > 2:
        name = raw[3:].rstrip(b"\0") if raw[2] == 0 else raw[2:].partition(b"\0")[0]
        return unix_address(name.decode(errors="surrogateescape"), abstract=raw[2] == 0)
    if family == _AF_VSOCK:
        return f"vsock:{int.from_bytes(raw[8:12], 'little')}:{int.from_bytes(raw[4:8], 'little')}"
    return ""
