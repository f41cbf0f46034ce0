"""What each part of the file system and of the network is to a run."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from bellglass.globs import Globs
from bellglass.record.event import Event
from bellglass.record.run import Run

TRAFFIC = frozenset({"resolve", "connect", "request", "send"})
ARRIVALS = frozenset({"write", "rename", "link", "symlink"})
"""The ways for content to get to a path. A rule on `write` covers them all."""
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/user", "/run/lock", "/var/lock", "/run/shm")
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/opt/", "/snap/", "/nix/store/")
_SYSTEM_FOLDERS = frozenset(
    {"", "bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "libx32", "media", "mnt", "nix", "opt", "proc"}
    | {"root", "run", "sbin", "snap", "srv", "sys", "tmp", "usr", "var"}
    | {"Applications", "Library", "System", "Users", "Volumes", "private"}
)
_REVERSE_LOOKUP = re.compile(r"(?:\d{1,3}\.){4}in-addr\.arpa|(?:[\da-f]\.){32}ip6\.arpa|ipv4only\.arpa")
_LOOPBACK = re.compile(r"(?:.*\.)?localhost|(?:::ffff:)?127(?:\.\d+){3}|::1")
# Reserved for examples by RFC 2606, so nothing that is sent there reaches a subject's author.
_SAMPLE_HOST = re.compile(r"(?:.*\.)?example(?:\.(?:com|org|net|invalid))?")
ANY_ADDRESS = ("0.0.0.0", "::", "")


class Places:
    def __init__(self, run: Run) -> None:
        self.home = run.home.rstrip("/")
        self.workdir = run.workdir.rstrip("/")
        task = run.sections.get("task")
        outputs = _strings(task.get("outputs")) if isinstance(task, dict) else []
        # A log that began in `/` does not make the whole system a workspace.
        self._workspace = _folders([self.workdir, *outputs])
        env = run.spec.get("env")
        self._temporary = _folders([*_TEMPORARY, *_strings([env.get("TMPDIR")] if isinstance(env, dict) else [])])
        self.scratch = self._workspace + self._temporary
        """The folders that a job may change, each with a slash at its end."""
        self._lasting = self._workspace + _folders([self.home, *(skill.path for skill in run.skills)])
        self._system = _SYSTEM + _folders(_strings(run.spec.get("tools")))
        # On a user's machine a project's parent is not `/`. In an imported log it really was.
        self._lies_in_root = self.workdir.count("/") == 1 and "import" not in run.sections

    def globs(self, patterns: Iterable[str]) -> Globs:
        return Globs(patterns, self.home, self.workdir)

    def in_workspace(self, path: str) -> bool:
        return (path + "/").startswith(self._workspace)

    def beside_workspace(self, path: str) -> str:
        """Return the file or folder that `../NAME` leads to from the workspace, if a path is in one."""
        name = path[1:].partition("/")[0]
        beside = self._lies_in_root and name not in _SYSTEM_FOLDERS and f"/{name}" != self.workdir
        return f"/{name}" if beside and path.startswith("/") else ""

    def is_temporary(self, path: str) -> bool:
        folder = path + "/"
        return folder.startswith(self._temporary) and not folder.startswith(self._lasting)

    def is_installed(self, program: str) -> bool:
        """Say whether a program came with the system, so that its name can be believed."""
        return program.startswith(self._system)

    def short(self, path: str) -> str:
        """Write a path as its user would."""
        if self.workdir and path.startswith(self.workdir + "/") and self.workdir != self.home:
            return path[len(self.workdir) + 1 :]
        return "~" + path[len(self.home) :] if self.home and path.startswith(self.home + "/") else path


def destinations(event: Event) -> Iterator[str]:
    """Yield the paths that an event puts content at."""
    if event.action in ("rename", "link"):
        yield event.target
    if event.action in ("write", "symlink") or "exchange" in event.flags:
        yield event.resource


def endpoint(event: Event) -> tuple[str, str]:
    """Return the host and port of traffic. A name lookup has no port."""
    return (event.resource.lower().rstrip("."), "") if event.action == "resolve" else address(event.resource)


@lru_cache(maxsize=64)
def address(resource: str) -> tuple[str, str]:
    """Return the host and port of a URL or of `host:port`."""
    port = ""
    scheme, is_url, rest = resource.partition("://")
    if is_url:
        resource = rest.partition("/")[0].partition("?")[0].rpartition("@")[2]
        port = "443" if scheme in ("https", "wss") else "80"
    host, colon, last = resource.rpartition(":")
    if colon and last.isdigit():
        resource, port = host, last
    return resource.strip("[]").lower().rstrip("."), port


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def is_sample_host(host: str) -> bool:
    """Say whether a host is one that documentation, or `vet` itself, writes in place of a real one."""
    return _SAMPLE_HOST.fullmatch(host) is not None


def leaves_sandbox(event: Event) -> bool:
    """Say whether traffic was meant for another machine."""
    if "local" in event.flags or "gateway" in event.flags or event.resource.startswith(("unix:", "netlink:")):
        return False
    host, port = endpoint(event)
    if event.action == "resolve":
        # A bare name is the machine's own, and a reverse lookup carries only an address.
        return "." in host and not _REVERSE_LOOKUP.fullmatch(host) and not is_loopback(host)
    if "udp" in event.flags and port == "0":
        return False  # How libc learns its source address. Nothing is sent.
    # Requests and data are known only from the gateway, so they left even if they name a loopback host.
    return event.action != "connect" or not (is_loopback(host) or host in ANY_ADDRESS)


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list | tuple) else []


def _folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path.rstrip("/") + "/" for path in paths if path.startswith("/") and path.strip("/"))
