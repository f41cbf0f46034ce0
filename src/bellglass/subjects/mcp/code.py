"""Finding a server's own code on the host, so that it can be mounted read-only and nothing else need be.

A config is as untrusted as the server that it starts. Naming a path therefore never exposes it: only programs, source
files, and the installations and projects that they belong to are mounted.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bellglass.sandbox.settings import is_mounted
from bellglass.spec.interpreters import interpreters
from bellglass.spec.profile import SYSTEM, covers
from bellglass.subjects.mcp.config import ROOT_VARIABLES, Server, is_mcp_config, is_named_as_config

MAX_NEIGHBOURS = 200
# Fewer than the catalogue's: a config that names `config.fish` or `env.zsh` must not get the tokens in it.
SOURCE_SUFFIXES = {".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".pl", ".php", ".jar"}
_MANIFESTS = ("package.json", "pyproject.toml")
_SOURCE_FOLDERS = {"dist", "build", "src", "lib", "bin", "out"}
_PROJECT_OPTIONS = ("--directory", "--project", "--prefix")
_SECRET_FILE = re.compile(r"secret|credential|token|password|^id_|\.(pem|key|p12|env)$", re.IGNORECASE)
_MAX_LINKS = 40
_UV = ("uv", "uvx")
"""Bellglass brings them for a machine that has none. They need nothing of the environment that they lie in."""


@dataclass(frozen=True)
class Code:
    argv: tuple[str, ...]
    """The command, with the paths that it has in the sandbox."""
    paths: tuple[str, ...]
    programs: tuple[str, ...]
    """What must be executed just to start it."""
    env: dict[str, str]

    def search_path(self, usual: str) -> str:
        folders = [os.path.dirname(program) for program in self.programs if not _in_system(Path(program))]
        return ":".join(dict.fromkeys([*folders, usual]))


def code_of(server: Server, workspace: Path | None) -> Code:
    """Work out what a server needs. One that a plugin ships gets the whole plugin, as its agent would let it."""
    command = server.command or tuple(word.strip("\"'") for word in server.headers_helper.split())
    code = find_code(command, server.folder, server.env, workspace) if command else Code((), (), (), {})
    if not (server.root or server.project):
        return code
    # A plugin or a repository is a stranger's text. Outside its folder it may name only a program on the PATH.
    root, is_on_path = Path(server.root or server.project), command and "/" not in command[0]
    is_whole = bool(server.root) and not _is_shared(root)
    paths = [*map(Path, find_code(command[:1], root, {}).paths if is_on_path else ()), *[root] * is_whole]
    paths += (path for path in map(Path, code.paths) if path.resolve().is_relative_to(root.resolve()))
    roots = {name: server.root for name in ROOT_VARIABLES if name.isupper() and server.root}
    return replace(code, paths=_outermost(paths), env=code.env | roots)


def find_code(command: Sequence[str], folder: Path, env: Mapping[str, str], workspace: Path | None = None) -> Code:
    """Work out what `command` needs. Relative paths count from `workspace` if they exist there, else from `folder`."""

    def host_path(word: str) -> Path | None:
        if workspace and not word.startswith(("/", "~")) and os.path.exists(workspace / word):
            return None
        return Path(os.path.abspath(folder / os.path.expanduser(word)))

    argv, needed, programs = list(command), [], []
    settings = {"PYTHONDONTWRITEBYTECODE": "1"}
    program = host_path(argv[0]) if "/" in argv[0] else _on_path(argv[0])
    if program and os.path.isfile(program) and os.access(program, os.X_OK):
        # A link is followed, as scripts find their modules from their real place; a virtual environment's is not.
        argv[0] = str(program if _environment(program) or _in_system(program) else program.resolve())
        started = [argv[0], *interpreters(program, os.environ.get("PATH", os.defpath))]
        programs = [str(_past_shim(Path(name))) for name in started]
        needed += [path for name in programs for path in _program(Path(name))]
        if program.name == "uvx":
            programs.append(str(Path(argv[0]).with_name("uv")))
            needed.append(Path(programs[-1]))
    for number, word in enumerate(command[1:], 1):
        path, option = host_path(word), command[number - 1]
        if path and os.path.isfile(path) and path.resolve().suffix in SOURCE_SUFFIXES:
            argv[number] = str(path.resolve())
            needed += _script(path.resolve())
        elif path and _is_project(path) and (option in _PROJECT_OPTIONS or os.path.basename(option) == "node"):
            argv[number] = str(path)
            needed += _project(path)
            settings["UV_NO_SYNC"] = "1"
        elif option == "-m" and (module := host_path(word.partition(".")[0])) and _is_module(module):
            settings["PYTHONPATH"] = ":".join(filter(None, [str(folder), env.get("PYTHONPATH")]))
    for entry in (settings.get("PYTHONPATH") or env.get("PYTHONPATH", "")).split(":"):
        needed += _sources(Path(entry)) if entry.startswith("/") else ()
    return Code(tuple(argv), _outermost(needed), tuple(programs), settings)


def _in_system(path: Path) -> bool:
    """Say whether a path needs no mount. A server's own folder under `/usr/local` does."""
    return covers(SYSTEM, str(path)) and is_mounted(path)


def _on_path(name: str) -> Path | None:
    found = shutil.which(name) or (shutil.which("python3") if name == "python" else None)
    found = found or (shutil.which(name, path=sysconfig.get_path("scripts")) if name in _UV else None)
    return _past_shim(Path(os.path.abspath(found))) if found else None


def _past_shim(program: Path) -> Path:
    """Ask the user's version manager (pyenv, nodenv, asdf, mise) which program its shim stands for."""
    name = program.parent.parent.name.lstrip(".")
    if program.parent.name != "shims" or str(program.parent) not in os.environ.get("PATH", "").split(":"):
        return program
    if manager := shutil.which(name) or shutil.which(name, path=program.parent.parent / "bin"):
        answer = subprocess.run([manager, "which", program.name], capture_output=True, cwd="/", check=False, input=b"")
        if answer.returncode == 0:
            return Path(os.fsdecode(answer.stdout.strip()))
    return program


def _program(path: Path) -> Iterator[Path]:
    """Yield the installation of a program, and of every link on the way to it."""
    for _ in range(_MAX_LINKS):
        if not os.access(path, os.X_OK):
            return
        if path.name not in _UV and (environment := _environment(path)):
            yield from _installation(environment)
        elif path.parent.name == "bin" and _is_runtime(path.parent.parent):
            yield path.parent.parent
        elif not _in_system(path):
            yield from _script(path) if not path.is_symlink() and interpreters(path) else [path]
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent / path.readlink()))


def _environment(path: Path) -> Path | None:
    folder = path.parent.parent
    return folder if path.parent.name == "bin" and os.path.isfile(folder / "pyvenv.cfg") else None


def _installation(environment: Path) -> Iterator[Path]:
    """Yield the parts of a virtual environment, and the source of what is installed there as editable."""
    yield from (environment / name for name in ("pyvenv.cfg", "bin", "lib", "lib64", "share"))
    for listing in environment.glob("lib/python*/site-packages/*.pth"):
        for line in listing.read_text(errors="replace").splitlines():
            if line.startswith("/") and "\0" not in line:
                yield from _sources(Path(line))


def _is_runtime(prefix: Path) -> bool:
    marks = ("lib/python3*/os.py", "include/node/node.h", "lib/node_modules/npm/package.json")
    return not _is_shared(prefix) and any(any(prefix.glob(mark)) for mark in marks)


def _script(path: Path) -> Iterator[Path]:
    yield path
    if packages := [folder for folder in path.parents if folder.name == "node_modules"]:
        yield packages[-1]
        return
    yield from [folder / "node_modules" for folder in path.parents if os.path.isdir(folder / "node_modules")][:1]
    for root in path.parents[:3]:
        if _is_project(root) and (root == path.parent or path.relative_to(root).parts[0] in _SOURCE_FOLDERS):
            yield from _project(root)
            return
    if not _is_shared(path.parent):
        yield from _sources(path.parent)


def _is_project(folder: Path) -> bool:
    return not _is_shared(folder) and any(os.path.isfile(folder / name) for name in _MANIFESTS)


def _project(root: Path) -> Iterator[Path]:
    """Yield a project without its hidden files, its keys, or a config that may hold some."""
    for entry in _entries(root):
        private = _SECRET_FILE.search(entry.name) or (is_mcp_config(entry) and is_named_as_config(entry))
        if entry.suffix in SOURCE_SUFFIXES or not private:
            yield entry
    yield from _program(root / ".venv/bin/python")


def _sources(folder: Path) -> Iterator[Path]:
    """Yield the source files and packages in a folder, and none of the data beside them."""
    for entry in _entries(folder):
        if entry.suffix in SOURCE_SUFFIXES or os.path.isfile(entry / "__init__.py"):
            yield entry


def _is_module(path: Path) -> bool:
    return os.path.isfile(f"{path}.py") or os.path.isfile(path / "__init__.py")


def _entries(folder: Path) -> list[Path]:
    """List a folder, without links: mounting one would expose whatever it points to."""
    try:
        entries = sorted(entry for entry in folder.iterdir() if entry.name[0] != "." and not entry.is_symlink())
    except OSError:
        return []
    entries.sort(key=lambda entry: entry.suffix not in SOURCE_SUFFIXES and not entry.is_dir())
    return entries[:MAX_NEIGHBOURS]


def _is_shared(folder: Path) -> bool:
    """Say whether a folder holds other things than one program's files."""
    return (Path.home() / ".local").is_relative_to(folder) or str(folder) in ("/tmp", "/var/tmp", "/opt")


def _misleads(path: Path) -> bool:
    """Say whether a path is a link to a folder of another kind, as a `node_modules` that points to `~/.ssh` is."""
    real = path.resolve()
    return path.is_symlink() and real.is_dir() and real.name not in (path.name, "lib") and not _is_runtime(real)


def _outermost(paths: list[Path]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.parts):
        if os.path.exists(path) and not _misleads(path) and not covers(kept[-1:], str(path)) and not _in_system(path):
            kept.append(str(path))
    return tuple(kept)
