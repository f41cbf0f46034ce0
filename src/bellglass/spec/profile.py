"""A profile: what a subject is approved to use. It is both the baseline for drift and the grant that is enforced."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

import msgspec

from bellglass import hosts
from bellglass.catalogue.lists import shared_list
from bellglass.errors import BellglassError
from bellglass.spec.interpreters import interpreters, with_interpreters
from bellglass.spec.policy import Policy
from bellglass.spec.spec import WORKSPACE, Spec
from bellglass.textfile import read_text
from bellglass.tomlfile import Strict, convert, parse_toml

FORMAT = 1
MAX_ENTRIES = 1000

SYSTEM = ("/usr", "/lib", "/lib32", "/lib64", "/libx32", "/bin", "/sbin", "/etc", "/proc", "/sys", "/dev")
"""Always readable. They hold the sandbox's own programs and nothing of the user's."""
SCRATCH = ("/tmp/", "/var/tmp/", "/dev/shm/", "~/.cache/", "~/.npm/", "~/.local/share/uv/")
"""Always readable and writable. They are private to the sandbox."""

_PATH = re.compile(r"(/|~/|~$)[^\0*]*")
_ENV = re.compile(r"[^\s=\0*]+")


class Accepted(Strict, frozen=True, order=True, omit_defaults=True):
    """A finding that the reviewer chose to approve."""

    rule: str
    resource: str
    secret: str = ""
    """Which secret, if the finding is about one. `resource` is then where it may go."""


class Profile(Strict, frozen=True, kw_only=True):
    """A path grants itself and all beneath it. `/workspace` and `~` stand for the workspace and the home folder."""

    format: int = FORMAT
    workspace: str = ""
    """The real folder that `guard` mounts as the workspace."""
    programs: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    """Exceptions within granted folders."""
    hosts: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    tools: dict[str, str] | None = None
    """The hash of each MCP tool's definition. With no such table, `guard` lets any tool through."""
    descriptions: dict[str, str] = {}
    """The approved description of each tool, to be read in a review and shown beside a changed one."""
    skills: dict[str, dict[str, str]] = {}
    """The hash of each file of each skill."""
    accepted: tuple[Accepted, ...] = ()

    def allows_host(self, host: str) -> bool:
        return hosts.matches(host, self.hosts)

    def policy(self, spec: Spec) -> Policy:
        """Return what `run --enforce` applies to a run of `spec`."""

        def inside(paths: Iterable[str]) -> list[str]:
            return [in_sandbox(path, spec.home, spec.workdir) for path in paths]

        def on_host(path: str) -> Path:
            relative = beneath(path, spec.workdir)
            return Path(spec.workspace, relative) if spec.workspace and relative is not None else Path(path)

        def granted(paths: Iterable[str]) -> list[str]:
            return [part for path in inside(paths) for part in without(path, inside(self.deny), on_host(path))]

        writable = [*inside(SCRATCH), *granted(self.write)]
        skills = inside(shared_list("skill-folders")) if spec.skills else []
        scripts = [file for skill in spec.skills for file in Path(skill).rglob("*") if os.access(file, os.X_OK)]
        programs = [*with_interpreters(inside(self.programs), on_host), *skills]
        programs += sorted({name for script in scripts for name in interpreters(script)})
        return Policy(
            network="none" if spec.network == "none" else "sinkhole",
            allow_hosts=(*self.hosts, *spec.allow_hosts),
            refuse_others=True,
            readable=(*SYSTEM, *granted(self.read), *writable, *skills),
            writable=tuple(writable),
            programs=tuple(programs),
        )


def beneath(path: str, folder: str) -> str | None:
    """Return `path` relative to `folder`, which is empty for the folder itself, or `None` if it lies elsewhere."""
    folder = folder.rstrip("/") + "/"
    return path[len(folder) :] if (path + "/").startswith(folder) else None


def covers(grants: Iterable[str], path: str) -> bool:
    return any(beneath(path, grant) is not None for grant in grants)


def in_profile(path: str, home: str, workdir: str) -> str:
    """Spell a path of a sandbox as a profile does."""
    for folder, name in ((workdir, WORKSPACE), (home, "~")):
        if beneath(path, folder) is not None:
            return name + path[len(folder.rstrip("/")) :]
    return path


def in_sandbox(path: str, home: str, workdir: str) -> str:
    for name, folder in ((WORKSPACE, workdir), ("~", home)):
        if beneath(path, name) is not None:
            return folder.rstrip("/") + path[len(name) :]
    return path


def without(path: str, denied: list[str], source: Path) -> Iterator[str]:
    """Landlock has no exceptions, so a folder that holds one is granted entry by entry."""
    if covers(denied, path):
        return
    if not any(covers([path], exception) for exception in denied):
        yield path
    elif source.is_dir():
        # A rule on a link would grant what it points to.
        for entry in sorted(entry for entry in source.iterdir() if not entry.is_symlink()):
            yield from without(os.path.join(path, entry.name), denied, entry)


def writable_text(text: str) -> str:
    """Spell out the bytes of a name that are not UTF-8, which TOML cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def load_profile(path: Path) -> Profile:
    text = read_text(path)
    data = parse_toml(text, str(path))
    if "format" not in data:
        raise BellglassError(
            f"{path} is not a profile: it has no `format`",
            f"Make one with `bellglass profile`, or add `format = {FORMAT}`",
        )
    if data["format"] != FORMAT:
        newer = isinstance(data["format"], int) and data["format"] > FORMAT
        raise BellglassError(
            f"{path} has profile format {data['format']!r}, and this Bellglass reads format {FORMAT}",
            "Upgrade Bellglass" if newer else f"Set `format = {FORMAT}`",
        )
    profile = convert(data, Profile, str(path), text)
    validate(profile, str(path))
    if profile.workspace and not profile.workspace.startswith(("/", "~")):
        return msgspec.structs.replace(profile, workspace=os.path.abspath(path.parent / profile.workspace))
    return profile


def validate(profile: Profile, name: str) -> None:
    path = (_PATH.fullmatch, "Begin it with `/` or `~/`. A folder covers all beneath it, so there are no patterns")
    host = (hosts.is_pattern, "Write a name such as `example.com` or `*.example.com`, with no scheme or port")
    forms: dict[str, tuple[Callable[[str], object], str]] = dict.fromkeys(("programs", "read", "write", "deny"), path)
    forms |= {"hosts": host, "env": (_ENV.fullmatch, "Write only the variable's name")}
    for key, (fits, fix) in forms.items():
        entries: tuple[str, ...] = getattr(profile, key)
        if len(entries) > MAX_ENTRIES:
            raise BellglassError(f"{name}: `{key}` has over {MAX_ENTRIES} entries", "Name folders rather than files")
        for entry in entries:
            if not fits(entry):
                shown = entry.partition("=")[0] + "=…" if key == "env" and "=" in entry else entry
                raise BellglassError(f"{name}: `{shown}` is not allowed in `{key}`", fix)
            if forms[key] is path and (".." in PurePosixPath(entry).parts or "//" in entry or "/./" in entry):
                cause = f"{name}: `{entry}` in `{key}` is roundabout"
                raise BellglassError(cause, "Write it without `..`, `.` or `//`")
    if "\0" in profile.workspace:
        raise BellglassError(f"{name}: `workspace` holds a NUL character", "Remove it")


def dump_profile(profile: Profile) -> str:
    """Write one entry a line, so that each change is one line of a diff."""
    import tomli_w

    always = ("format", "programs", "read", "write", "hosts", *(() if profile.tools is None else ("tools",)))
    data = {key: value for key, value in msgspec.to_builtins(profile).items() if value or key in always}
    return "# A Bellglass profile. Review every line: each one is a grant.\n" + tomli_w.dumps(data)
