"""One commit of a repository, as a folder.

Nothing is checked out: the files are read from a bare repository. So no hook, filter or submodule of the subject runs,
and no attribute of its own can change or hide a file.
"""

import difflib
import io
import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bellglass.errors import BellglassError
from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.sources.address import GIT_PROTOCOLS, Repository, without_login
from bellglass.subjects.sources.client import Answer, Client
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.sources.limits import MAX_DEPTH
from bellglass.subjects.sources.tree import Entry, check_size, write_tree
from bellglass.subjects.subject import Pin

_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": ":".join(GIT_PROTOCOLS),
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}
# Inside a git hook, these name the user's own repository.
_OF_A_REPOSITORY = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|SHALLOW_FILE|\w*OBJECT_DIRECTOR\w+)")
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "maintenance.auto=false", "-c", "fetch.unpackLimit=1")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
_LINK, _SUBMODULE, _PROGRAM = "120000", "160000", "100755"

_Git = Callable[..., Answer]


class _File(NamedTuple):
    mode: str
    id: str
    size: int


def fetch_repository(repository: Repository, scratch: Path) -> Fetched:
    (store := scratch / "git").mkdir()
    env = {name: value for name, value in os.environ.items() if not _OF_A_REPOSITORY.fullmatch(name)}
    client = Client("git", str(repository), store, env | _UNATTENDED | {"GIT_DIR": str(store)})
    # A helper would be handed the URL's login to keep.
    git = partial(client.run, *_SETTINGS, *(("-c", "credential.helper=") * (repository.url != repository.address)))
    _needed(git("init", "--quiet", "--bare", "--template="), repository)
    commit, inner = _fetch_commit(git, repository)
    folder = posixpath.join(inner, repository.folder).strip("/")
    files = _list_files(git, commit, repository)
    if folder and not any(f"{name}/".startswith(f"{folder}/") for name in files):
        folders = {name.rsplit("/", up)[0] for name in files for up in (1, 2)}
        fix = _nearest(folder, folders)
        raise BellglassError(f"{repository.short or repository.address} has no `{folder}` at {commit[:12]}", fix)
    name = re.sub(r"[^\w.-]", "-", re.split("[/:]", repository.address)[-1].removesuffix(".git")).strip(".")
    root = scratch / "files" / (name or "repository")
    with _reading(client) as read:
        chosen = _with_linked(files, _needed_for(folder, files), read, str(repository))
        left_out = _write(str(repository), chosen, read, root)
    shutil.rmtree(store, ignore_errors=True)  # A marketplace keeps hundreds of sources open.
    if not (root / folder).exists():
        what = next(iter(left_out.values()), "a link that leads nowhere")
        raise BellglassError(f"{repository} is {what}", "Vet what it stands for")
    return Fetched(
        path=root / folder,
        shown=str(repository),
        pin=Pin(repository.identity, commit),
        folder=folder,
        left_out=tuple(Unvetted(posixpath.relpath(path, folder or "."), what) for path, what in left_out.items()),
    )


def _fetch_commit(git: _Git, repository: Repository) -> tuple[str, str]:
    """Return the commit, and the folder that followed the ref. Only the list of refs tells where a ref ends."""
    listed = _needed(git("ls-remote", "--", repository.url, "HEAD", "refs/heads/*", "refs/tags/*"), repository)
    refs = {name.removesuffix("^{}"): id for id, name in (line.split("\t", 1) for line in listed.splitlines())}
    parts = (repository.ref or "HEAD").split("/")
    where = repository.short or repository.address
    # A branch may be given a commit's name, to stand in for it.
    for length in () if re.fullmatch(r"[0-9a-fA-F]{40}", parts[0]) else range(len(parts), 0, -1):
        ref = "/".join(parts[:length])
        if names := [name for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}") if name in refs]:
            if len({refs[name] for name in names}) > 1:
                raise BellglassError(f"{where} has more than one `{ref}`", f"Name one of: {', '.join(names)}")
            _needed(git(*_FETCH, "--depth=1", "--", repository.url, names[0]), repository)
            return _needed(git("rev-parse", "--verify", "FETCH_HEAD^{commit}"), repository), "/".join(parts[length:])
    if re.fullmatch(r"[0-9a-f]{7,40}", wanted := parts[0].lower()):
        whole = next((id for id in refs.values() if id.startswith(wanted)), wanted)
        if len(whole) < 40 or not git(*_FETCH, "--depth=1", "--", repository.url, whole).succeeded:
            # No server looks up part of a hash, and some give out only what a ref names.
            everything = ("+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
            _needed(git(*_FETCH, "--", repository.url, *everything), repository)
        if (found := git("rev-parse", "--verify", f"{whole}^{{commit}}")).succeeded:
            return found.output.decode().strip(), "/".join(parts[1:])
    if not refs:
        raise BellglassError(f"{where} has no commit", "Check the address")
    fix = _nearest(repository.ref, {name.split("/", 2)[-1] for name in refs})
    missing = f"branch, tag or commit `{repository.ref}`" if repository.ref else "default branch"
    raise BellglassError(f"{where} has no {missing}", fix)


def _nearest(name: str, known: set[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f"Check the name: the nearest is `{close[0]}`" if close else "Check the name"


def _needed(answer: Answer, repository: Repository) -> str:
    if answer.succeeded:
        return answer.output.decode(errors="surrogateescape").strip()
    said = without_login(answer.errors)
    for secret in re.split("[:@]", "".join(re.findall("://([^/]*@)", repository.url))):
        said = said.replace(secret, "***") if len(secret) > 3 else said
    reason = next((line for line in said.splitlines() if line.strip() and not line.startswith("warning:")), "")
    if re.search(r"could not read (Username|Password)|Authentication failed|Permission denied|ot found", said):
        reason = "it does not exist, or it needs a login"
    fix = "Check the address, and that `git ls-remote` reads it without asking anything"
    fix += ". If a folder was meant, there is none of that name here" * bool(repository.short)
    raise BellglassError(f"Cannot fetch {repository.address}: {reason.removeprefix('fatal: ')[:300]}", fix)


def _list_files(git: _Git, commit: str, repository: Repository) -> dict[str, _File]:
    files: dict[str, _File] = {}
    for line in filter(None, _needed(git("ls-tree", "-r", "-l", "-z", commit), repository).split("\0")):
        about, _, name = line.partition("\t")
        mode, _, id, size = about.split()
        # git refuses to check these out too. With a `.git`, any git that is run there would obey the subject.
        if name in files or ".git" in name.lower().split("/"):
            raise BellglassError(f"{repository} has an entry that git forbids: {name[:200]}", "Do not install it")
        files[name] = _File(mode, id, int(size) if size.isdigit() else 0)
    return files


def _above(name: str) -> list[str]:
    """Return a path and the folders around it, nearest first. The top is the empty path."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]


def _needed_for(folder: str, files: dict[str, _File]) -> str:
    """A file stands for the skill or plugin around it, and an agent's folder uses the files of its project."""
    if skill := next((one for one in _above(folder) if posixpath.join(one, "SKILL.md") in files), ""):
        return skill
    if folder in files and files[folder].mode not in (_LINK, _SUBMODULE):
        return ""
    return re.sub(r"(?:^|/)\..*", "", folder)


def _with_linked(files: dict[str, _File], folder: str, read: Callable[[str], bytes], source: str) -> dict[str, _File]:
    """Return a folder's files, and those elsewhere in the repository that its links lead to."""
    chosen: dict[str, _File] = {}
    wanted = {folder}
    for _ in range(MAX_DEPTH):
        on_the_way = {one for name in wanted for one in _above(name)}
        added = {
            name: file
            for name, file in files.items()
            if name not in chosen and (name in on_the_way or not wanted.isdisjoint(_above(name)))
        }
        chosen |= added
        check_size(source, len(chosen), sum(file.size for file in chosen.values()))
        targets = {name: os.fsdecode(read(file.id)) for name, file in added.items() if file.mode == _LINK}
        reached = (posixpath.normpath(posixpath.join(posixpath.dirname(name), to)) for name, to in targets.items())
        if not (wanted := {"" if one == "." else one for one in reached if not one.startswith("/")}):
            break
    return chosen


def _write(source: str, files: dict[str, _File], read: Callable[[str], bytes], root: Path) -> dict[str, str]:
    """Write the files, and return what was left out, by its path."""
    left_out = {name: "a submodule, which was not fetched" for name, file in files.items() if file.mode == _SUBMODULE}

    def content(name: str) -> io.BytesIO:
        if _LFS_POINTER.match(data := read(files[name].id)):
            left_out[name] = "a Git LFS file, which was not fetched"
        return io.BytesIO(data)

    entries = [
        Entry(
            name, "link" if mode == _LINK else "program" if mode == _PROGRAM else "file", size, partial(content, name)
        )
        for name, (mode, _, size) in files.items()
        if mode != _SUBMODULE
    ]
    outward = write_tree(source, entries, root)
    return left_out | {name: f"a link to {to[:200]}, outside the repository" for name, to in outward.items()}


@contextmanager
def _reading(client: Client) -> Iterator[Callable[[str], bytes]]:
    with client.start(("cat-file", "--batch"), subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL) as process:

        def read(id: str) -> bytes:
            assert process.stdin and process.stdout
            process.stdin.write(f"{id}\n".encode())
            process.stdin.flush()
            data: bytes = process.stdout.read(int(process.stdout.readline().split()[2]))
            process.stdout.readline()
            return data

        yield read
