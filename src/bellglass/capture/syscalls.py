"""The one table of system calls. What each recorder records and reads, and every seccomp filter, follow from it.

A line has a call's numbers, the action that `interpreter.py` makes of it, and the role of each argument:

    at, path            the file: a folder's descriptor, and a name in it. With no `path`, the descriptor's own file
    new_at, new_path    likewise, the name that a rename or a link makes
    source, target      text that is not resolved
    how                 a structure that begins with the flags
    _                   not read
    +FLAG               a flag that the call implies

A call with no action is not recorded: only a filter, the tracer, `guard` or the Landlock launcher needs it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from bellglass.capture.abi import AARCH64, AT_FDCWD, FLAGS, I386, X86_64

_TABLE = """\
name                   x86-64  i386  aarch64  action      arguments
open                        2     5        -  open        path flags mode
creat                      85     8        -  open        path mode +O_WRONLY +O_CREAT +O_TRUNC
openat                    257   295       56  open        at path flags mode
openat2                   437   437      437  open        at path how
truncate                   76    92       45  truncate    path size
truncate64                  -   193        -  truncate    path size
mknod                     133    14        -  mknod       path mode
mknodat                   259   297       33  mknod       at path mode
mkdir                      83    39        -  mkdir       path mode
mkdirat                   258   296       34  mkdir       at path mode
chmod                      90    15        -  chmod       path mode
fchmod                     91    94       52  chmod       at mode
fchmodat                  268   306       53  chmod       at path mode
fchmodat2                 452   452      452  chmod       at path mode flags
chown                      92   182        -  touch       path user group
chown32                     -   212        -  touch       path user group
lchown                     94    16        -  touch       path user group +AT_SYMLINK_NOFOLLOW
lchown32                    -   198        -  touch       path user group +AT_SYMLINK_NOFOLLOW
fchownat                  260   298       54  touch       at path user group flags
utime                     132    30        -  touch       path
utimes                    235   271        -  touch       path
futimesat                 261   299        -  touch       at path
utimensat                 280   320       88  touch       at path times flags
utimensat_time64            -   412        -  touch       at path times flags
setxattr                  188   226        5  touch       path
lsetxattr                 189   227        6  touch       path +AT_SYMLINK_NOFOLLOW
unlink                     87    10        -  delete      path
rmdir                      84    40        -  delete      path +AT_REMOVEDIR
unlinkat                  263   301       35  delete      at path flags
rename                     82    38        -  rename      path new_path
renameat                  264   302       38  rename      at path new_at new_path
renameat2                 316   353      276  rename      at path new_at new_path flags
link                       86     9        -  link        path new_path
linkat                    265   303       37  link        at path new_at new_path flags
symlink                    88    83        -  symlink     target new_path
symlinkat                 266   304       36  symlink     target new_at new_path
execve                     59    11      221  exec        path argv
execveat                  322   358      281  exec        at path argv _ flags
fork                       57     2        -  clone
vfork                      58   190        -  clone
clone                      56   120      220  clone       flags
clone3                    435   435      435  clone       how
connect                    42   362      203  connect     socket address size
sendto                     44   369      206  send        socket _ _ _ address size
sendmsg                    46   370      211  send        socket message
sendmmsg                  307   345      269  send        socket message count
bind                       49   361      200  bind        socket address size
listen                     50   363      201  listen      socket
setuid                    105    23      146  set_id      id
setuid32                    -   213        -  set_id      id
setgid                    106    46      144  set_id      id
setgid32                    -   214        -  set_id      id
setfsuid                  122   138      151  set_id      id
setfsuid32                  -   215        -  set_id      id
setfsgid                  123   139      152  set_id      id
setfsgid32                  -   216        -  set_id      id
setreuid                  113    70      145  set_id      real effective
setreuid32                  -   203        -  set_id      real effective
setregid                  114    71      143  set_id      real effective
setregid32                  -   204        -  set_id      real effective
setresuid                 117   164      147  set_id      real effective saved
setresuid32                 -   208        -  set_id      real effective saved
setresgid                 119   170      149  set_id      real effective saved
setresgid32                 -   210        -  set_id      real effective saved
seccomp                   317   354      277  seccomp     _ flags filter
mount                     165    21       40  privilege   source target
pivot_root                155   217       41  privilege   source target
chroot                    161    61       51  privilege   target
umount                      -    22        -  privilege   target
umount2                   166    52       39  privilege   target
unshare                   272   310       97  privilege   namespaces
setgroups                 116    81      159  privilege
setgroups32                 -   206        -  privilege
capset                    126   185       91  privilege
setns                     308   346      268  privilege
open_tree                 428   428      428  privilege
move_mount                429   429      429  privilege
fsmount                   432   432      432  privilege
ptrace                    101    26      117  privilege
process_vm_readv          310   347      270  privilege
process_vm_writev         311   348      271  privilege
pidfd_getfd               438   438      438  privilege
bpf                       321   357      280  privilege
init_module               175   128      105  privilege
finit_module              313   350      273  privilege
delete_module             176   129      106  privilege
kexec_load                246   283      104  privilege
open_by_handle_at         304   342      265  privilege
io_uring_setup            425   425      425  privilege
chdir                      80    12       49  chdir       path
fchdir                     81   133       50  chdir       at
memfd_create              319   356      279  memfd       target flags
socket                     41   359      198  socket      _ type
dup                        32    41       23  dup         at
dup2                       33    63        -  dup         at
dup3                      292   330       24  dup         at
fcntl                      72    55       25  dup         at command
fcntl64                     -   221        -  dup         at command
exit_group                231   252       94  exit        code
socketcall                  -   102        -  socketcall  command
fchown                     93    95       55  -           at user group
fchown32                    -   207        -  -           at user group
removexattr               197   235       14  -           path
access                     21    33        -  -           path mode
faccessat                 269   307       48  -           at path mode
faccessat2                439   439      439  -           at path mode flags
socketpair                 53   360      199  -           _ type
ipc                         -   117        -  -
shmget                     29   395      194  -
semget                     64   393      190  -
msgget                     68   399      186  -
memfd_secret              447   447      447  -
open_tree_attr            467   467      467  -
kcmp                      312   349      272  -
sched_setaffinity         203   241      122  -
sched_getaffinity         204   242      123  -
write                       1     4       64  -
close                       3     6       57  -
landlock_create_ruleset   444   444      444  -
landlock_add_rule         445   445      445  -
landlock_restrict_self    446   446      446  -
"""
# These give no event. They keep track of what a recorder is not told with each call, so the others skip them.
_ONLY_FOR = {
    "chdir": ("strace", "ebpf", "ptrace"),
    "memfd": ("strace", "audit"),
    "socket": ("strace", "audit"),
    "dup": ("audit",),
    "exit": ("audit",),
    "socketcall": ("ebpf", "ptrace", "audit"),
    "-": (),
}


class Signature(NamedTuple):
    numbers: dict[int, int]
    """By architecture."""
    action: str
    roles: dict[str, int]
    """Which argument has each role."""
    implied: int

    def argument(self, role: str, registers: Sequence[int]) -> int:
        """Return the argument in a role, or what the call behaves as if it had been given."""
        index = self.roles.get(role, len(registers))
        value = registers[index] if index < len(registers) else AT_FDCWD if role in ("at", "new_at") else 0
        return value | self.implied if role == "flags" else value


def _signature(x86_64: str, i386: str, aarch64: str, action: str, *arguments: str) -> Signature:
    columns = (X86_64, x86_64), (I386, i386), (AARCH64, aarch64)
    numbers = {arch: int(number) for arch, number in columns if number != "-"}
    roles = {role: index for index, role in enumerate(arguments) if role[0] not in "_+"}
    return Signature(numbers, action, roles, sum(FLAGS[flag[1:]] for flag in arguments if flag[0] == "+"))


SYSCALLS = {name: _signature(*columns) for name, *columns in map(str.split, _TABLE.splitlines()[1:])}


def recorded_by(recorder: str) -> dict[str, Signature]:
    return {name: call for name, call in SYSCALLS.items() if recorder in _ONLY_FOR.get(call.action, (recorder,))}


def by_number(calls: dict[str, Signature], arch: int) -> dict[int, str]:
    return {call.numbers[arch]: name for name, call in calls.items() if arch in call.numbers}
