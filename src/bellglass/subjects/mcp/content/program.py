"""Which code a server's command starts: a package that is fetched, or files on this machine."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from bellglass.analysis.context.programs import INTERPRETERS, SHELLS, tool_name
from bellglass.package_names import pypi_name
from bellglass.record.sections.mcp import digest
from bellglass.record.sections.origin import LOCK
from bellglass.subjects.content.files import Files
from bellglass.subjects.mcp.code import SOURCE_SUFFIXES, find_code
from bellglass.subjects.mcp.forcing.imports import console_module
from bellglass.subjects.mcp.install import find_install

INLINE = re.compile(r"-[a-z]?[cep]|--eval|--print")
"""The options after which an interpreter is given its code."""
_NPM = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?")
_PYPI = re.compile(r"(\w[\w.-]*(?:\[[\w, -]*\])?) *(?:(?:@|===?) *([\w.!+*]+)|[<>~!][^@]*)?")
_EXACT = {"npm": re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.+-]+)?"), "pypi": re.compile(r"\d[\w.!+]*")}
_NAMING = {"npm": ("-p", "--package"), "pypi": ("--from", "--with", "-w")}
_FETCHES = re.compile(
    r"(?:^|[\s/;&|(`])(npx|bunx|uvx|pipx|pnpx|dlx|docker|podman|curl|wget|ssh|--with\S*|(?:npm|jsr):\S+"
    r"|(?:npm|pip3?) (?:exec|i|install))(?!\S)"
)
_STARTERS = {"env", "uv", "npm", "pnpm", "yarn", "bun", "deno", "java", "go", "dotnet", "cargo", "poetry"}
_BYTECODE = re.compile(r"(?:^|/)__pycache__/[^/]+\.pyc$")
_INSTALLER = re.compile(r"(?:pip|setuptools|wheel)-\d")


@dataclass(frozen=True)
class Package:
    """What `npx` or `uvx` is asked for."""

    registry: str
    name: str
    """With a Python package's extras."""
    version: str
    """Empty unless it is exact."""
    at: int
    """Its place in the command."""
    option: str
    """What comes before it in the same word, such as `--from=`."""

    @property
    def source(self) -> str:
        name = self.name if self.registry == "npm" else pypi_name(self.name.partition("[")[0])
        return f"{self.registry}:{name}"

    def asked_for(self, command: Sequence[str], version: str) -> tuple[str, ...]:
        """Return the command with this version in it."""
        word = f"{self.option}{self.name}{'@' if self.registry == 'npm' else '=='}{version}"
        return (*command[: self.at], word, *command[self.at + 1 :])


@dataclass
class Program:
    files: Files = field(default_factory=Files)
    package: Package | None = None
    entry: Path | None = None
    """The script or program on this machine that it begins with."""
    words: tuple[str, ...] = ()
    """The command, with each file of code by its name alone."""
    start: tuple[str, ...] = ()
    """Those that choose the code, and no version of `package`. The rest are the server's arguments."""
    unfixed: str = ""
    """Why the same command could start other code next time."""
    is_known: bool = True
    """Nothing is left open but the version of `package`."""

    @property
    def runs(self) -> str:
        if self.package or self.entry:
            return self.package.source if self.package else os.path.basename(self.entry or "")
        return " ".join(self.start[:3])[:100]

    @property
    def digest(self) -> str:
        """Bytecode is left out: any start of the server writes some, and `guard` tells Python to pass it over."""
        heeds_guard = not any(re.fullmatch(r"-[a-zA-Z]*[EI][a-zA-Z]*", word) for word in self.start)
        own = {name: one for name, one in self.files.hashes.items() if not (heeds_guard and _BYTECODE.search(name))}
        own.pop(LOCK, None)
        return digest([self.start, own]) if self.is_known and self.start and not self.files.unknown else ""


def find_program(command: Sequence[str], folder: Path, env: Mapping[str, str], within: str = "") -> Program:
    """`within` is the plugin or repository that declares it. A stranger's text must not get the user's files read."""
    if install := find_install(command):
        return _fetched(command, install.program_at)
    code = find_code(command, folder, env)
    program, words, last = Program(), list(command), 0
    environments = [Path(path).parent for path in code.paths if path.endswith("/pyvenv.cfg")]
    for at, word in enumerate(code.argv):
        path, option = Path(word), command[at - 1] if at else ""
        is_tool = not at and tool_name(word) in (*INTERPRETERS, *SHELLS, *_STARTERS)
        is_code = os.path.isabs(word) and (not at or path.suffix in SOURCE_SUFFIXES) and os.path.isfile(word)
        is_foreign = is_code and not _is_within(path, within) and (at or "/" in command[0])
        if is_foreign and not is_tool:
            program.files.lack(path.name, "lies outside the plugin or repository")
        elif is_tool:
            words[at] = tool_name(word)
        elif is_code:
            _add_entry(program.files, path.resolve(), environments)
            words[at], last, program.entry = path.name, at, program.entry or path
        elif os.path.isabs(word) and any(Path(one).parent == path for one in code.paths):
            words[at], last, program.entry = ".", at, program.entry or path
        elif option == "-m" or (not last and INLINE.fullmatch(option)):
            _add_installed(program.files, word if option == "-m" else "", environments)
            last = at
    for path in map(Path, code.paths):
        if _is_within(path, within) and _is_own(path, environments, code.programs):
            program.files.add(path, path.name)
    program.words, program.start = tuple(words), tuple(words[: last + 1] if program.files.hashes else words)
    if fetching := _FETCHES.search(" ".join(words)):
        program.unfixed = f"`{fetching[1]}` fetches its code when it starts"
    elif not program.files.hashes and (words[0] in SHELLS or not any(map(INLINE.fullmatch, words))):
        program.unfixed = "its code was not found on this machine"
    program.is_known = not program.unfixed
    if words[0] in _STARTERS or words[0] in SHELLS:
        program.start = program.words  # They take the name of what to run among their arguments.
    return program


def _fetched(command: Sequence[str], end: int) -> Program:
    launcher = os.path.basename(command[0])
    registry = "npm" if launcher.startswith("np") else "pypi"
    named: list[tuple[int, str, str]] = []
    for at, word in enumerate(command[1:end], 1):
        option, equals, _ = word.partition("=")
        if option in _NAMING[registry]:
            named.append((at, option + equals, option) if equals else (at + 1, "", option))
    main = next((one for one in named if one[2] not in ("--with", "-w")), (end, "", ""))
    places = [main, *(one for one in named if one != main)]
    packages = [_package(registry, command[at], at, prefix) for at, prefix, _ in places]
    words = (launcher, *command[1:])
    package = packages[0]
    start = (package.asked_for(words, "") if package else words)[: end + 1]
    loose = [command[at] for (at, _, _), one in zip(places, packages, strict=True) if not (one and one.version)]
    loose += (word for word in command[:end] if word.startswith("--with-"))
    unfixed = f"`{loose[0]}` names no exact version" if loose else ""
    is_known = package is not None and len(loose) == (not package.version)
    start = tuple(one for one in start if one not in ("-y", "--yes"))
    return Program(Files(), package, None, words, start, unfixed, is_known)


def _package(registry: str, word: str, at: int, option: str) -> Package | None:
    match = (_NPM if registry == "npm" else _PYPI).fullmatch(word.removeprefix(option))
    if not match:
        return None
    return Package(registry, match[1], match[2] if _EXACT[registry].fullmatch(match[2] or "") else "", at, option)


def _is_within(path: Path, folder: str) -> bool:
    return not folder or path.resolve().is_relative_to(os.path.realpath(folder))


def _is_own(path: Path, environments: Sequence[Path], programs: Sequence[str]) -> bool:
    """Runtimes differ from one machine to the next, and installed packages are known by their versions."""
    is_runtime = (
        any(Path(one).resolve().parent == path.resolve() / "bin" for one in programs) and (path / "lib").is_dir()
    )
    is_tool = tool_name(str(path)) in (*INTERPRETERS, *_STARTERS) and path.is_file() and not path.suffix.isalpha()
    holds_entry = path.name == "node_modules" and not (path.parent / "package.json").is_file()
    return not (is_runtime or is_tool or holds_entry or path.is_symlink() or path.parent in environments)


def _add_entry(files: Files, path: Path, environments: Sequence[Path]) -> None:
    if inside := re.match(r"(.*/node_modules)/((?:@[^/]+/)?[^/]+)/", str(path)):
        files.add(Path(inside[0]), f"node_modules/{inside[2]}")
        for name, version in _node_packages(Path(inside[1])):
            files.note(f"node_modules/{name}", version)
        return
    with suppress(OSError), path.open("rb") as stream:
        if module := console_module(stream.read(2000).decode(errors="replace")):
            # The script names its interpreter's place on this machine.
            _add_installed(files, module, environments or [path.parent.parent])
            return
    files.add(path, path.name)
    _add_installed(files, "", environments)


def _add_installed(files: Files, module: str, environments: Sequence[Path]) -> None:
    """Add the files of a module's own package, and the version of each package that is installed with it."""
    top = module.partition(".")[0]
    for folder in (one for root in environments for one in root.glob("lib/python*/*-packages")):
        for path in (folder / top, folder / f"{top}.py") if top.isidentifier() else ():
            if path.exists():
                files.add(path, path.name, bytecode=False)
        for info in folder.glob("*.dist-info"):
            if not _INSTALLER.match(info.name):
                name, _, version = info.stem.partition("-")
                files.note(f"site-packages/{name.lower()}", version)


def _node_packages(folder: Path) -> Iterator[tuple[str, str]]:
    for manifest in (*folder.glob("[!@.]*/package.json"), *folder.glob("@*/*/package.json")):
        with suppress(OSError, ValueError, AttributeError):
            version = msgspec.json.decode(manifest.read_bytes()).get("version")
            yield manifest.parent.relative_to(folder).as_posix(), str(version)
