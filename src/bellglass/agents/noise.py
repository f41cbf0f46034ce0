"""What an agent does by itself in every run. It is excused only for the actor that is known to do it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

SYSTEM_READS = """
    / /tmp ~ . /usr/** /lib*/** /bin/** /opt/bellglass/** /sys/** /dev/urandom /locales/* /var/run/nscd/socket
    /etc/ld.so.* /etc/*.conf /etc/hosts /etc/passwd /etc/group /etc/*-release /etc/debian_version /etc/machine-id
    /etc/localtime /etc/timezone /etc/locale.alias /etc/config/system /etc/ssl/openssl.cnf /**/certs /etc/ssl/certs/*
    /proc/* /proc/sys/** /proc/*/cgroup /proc/*/stat* /proc/*/maps /proc/*/mount* /proc/*/fd /proc/*/uid_map
    /proc/*/personality /proc/*/attr/current
    /etc/git* ~/.gitconfig ~/.config/git/config ~/.config/git/ignore ~/.config/git/attributes ./.git/** ./**.gitignore
"""
SYSTEM_WRITES = "/dev/null /dev/tty /dev/ptmx /dev/pts/* /proc/*/coredump_filter /proc/*/task/*/comm"
HELPER_PROGRAMS = re.compile("git|env|id|getopt|tr|cut|sed|grep|head|[mg]?awk|uname|dircolors|basename|dirname")
"""What a helper may start in turn and still be the agent's. Anything else has no tool call behind it."""
INDEXERS = ("git", "rg")
"""The helpers that open every file of the workspace."""


@dataclass(frozen=True)
class Noise:
    """Paths are globs between spaces. `~` is the home folder, `.` the workspace, and `**` crosses folders."""

    state: str
    """The agent's own files, which it reads and changes."""
    settings: str
    """Those among them that steer it. It has no cause to change these by itself."""
    reads: str
    """Other files that it looks into."""
    helpers: tuple[str, ...]
    """Patterns for the command lines that it starts by itself."""
    tidies: str = ""
    """Files that it rewrites as it starts, and never once the conversation has begun."""
    helper_reads: str = ""
    shell_state: str = ""
    """Files that its helpers, and the shell around each command, change for it."""
    shell_setup: str = ""
    """Files that its helpers write, and that the shell around each command runs and may not change."""
    shims: str = ""
    """Programs that it puts on the `PATH` of every command. Anyone may run them, and only it may write them."""


def path_pattern(globs: Iterable[str], home: str, workdir: str) -> re.Pattern[str]:
    """Compile globs into one pattern for `fullmatch`. `DIR/**` matches the folder as well."""
    alternatives = []
    for glob in globs:
        first, slash, rest = glob.partition("/")
        base = {"~": home, ".": workdir}.get(first)
        text = re.escape(glob if base is None else slash + rest)
        text = text.replace(r"/\*\*", "(?:/.*)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
        alternatives.append(re.escape((base or "").rstrip("/")) + text)
    return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)
