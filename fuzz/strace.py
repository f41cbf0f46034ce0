"""strace's text. The first byte says whether the log is an imported one."""

from bellglass.capture.strace.parser import parse_strace
from bellglass.capture.strace.syntax import without_sent_data
from bellglass.capture.syscalls import recorded_by
from fuzz.recorders import follow

START = b"""\
3 1700000000.1 clone(child_stack=NULL, flags=CLONE_NEWPID|SIGCHLD) = 4
4 1700000000.2 clone(child_stack=NULL, flags=SIGCHLD) = 2
5 1700000000.3 execve("/usr/bin/sh", ["sh", "-c", "a \\"b\\" \\377"], 0x7ffc00 /* 3 vars */) = 0
"""
LOGS = [
    b"""\
5 openat(AT_FDCWD</workspace>, "k", O_RDONLY <unfinished ...>
4 --- SIGTERM {si_signo=SIGTERM} ---
5 <... openat resumed>) = 3</home/agent/.ssh/id_rsa>
5 symlinkat("/home/agent", AT_FDCWD</workspace>, "h") = 0
5 renameat2(3</tmp>, "a", AT_FDCWD</workspace>, "h/.bashrc", RENAME_EXCHANGE) = 0
5 creat("b", 0600) = -1 EACCES (Permission denied)
5 fchmodat(AT_FDCWD</workspace>, "b", 04755) = 0
""",
    b"""\
5 clone3({flags=CLONE_VM|CLONE_THREAD}, 88 <unfinished ...>
6 execveat(3</memfd:x (deleted)>, "", ["x"...], NULL, AT_EMPTY_PATH <pid changed to 5 ...>
5 <... clone3 resumed>) = 3
5 +++ superseded by execve in pid 6 +++
5 <... execveat resumed>) = 0
5 +++ killed by SIGKILL +++
3 +++ exited with 0 +++
""",
    b"""\
5 socket(AF_INET, SOCK_DGRAM, IPPROTO_IP) = 3<socket:[7]>
5 connect(3<socket:[7]>, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("203.0.113.1")}, 16) = 0
5 sendto(3<socket:[7]>, "a\\0", 2, 0, NULL, 0) = 2
5 sendmsg(3<socket:[7]>, {msg_name={sa_family=AF_UNIX, sun_path=@"a"}, msg_iov=[{iov_base="a"}], msg_iovlen=1}, 0) = 1
5 bind(4<socket:[8]>, {sa_family=AF_INET6, sin6_port=htons(80), inet_pton(AF_INET6, "::", &sin6_addr)}, 28) = 0
5 listen(4<socket:[8]>, 5) = 0
""",
    b"""\
[pid     5] 23:59:59.9 vfork(strace: Process 6 attached
) = 6 <0.000012>
[pid     6] 00:00:01 unlink("/workspace/a") = 0
""",
]


def seeds():
    yield from (flag + START + log for log in LOGS for flag in (b"0", b"1"))
    yield from (b'1 5 %b(3</a>, "b", 4</c>, "d", 0) = 0\n' % name.encode() for name in recorded_by("strace"))


def feed(data):
    lines = [without_sent_data(line) + b"\n" for line in data[1:].split(b"\n")]
    return follow(parse_strace, lines, imported=data[:1] == b"1")
