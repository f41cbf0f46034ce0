"""The Python and Node packages that a skill needs."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from bellglass.errors import BellglassError
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.skill.reading.shell import split_statements
from bellglass.subjects.skill.reading.skill import Skill, read_document, vendor_folder
from bellglass.tomlfile import parse_toml

# A name is never guessed from an import: anyone can register the guess. Only these are installed undeclared.
_SAME_NAME = """aiohttp anthropic bibtexparser boto3 chardet click defusedxml feedparser flask h5py httpx imageio jinja2
jsonschema lxml markdown markitdown matplotlib mcp networkx numpy openai openpyxl pandas pdf2image pdfplumber playwright
plotly psutil pyarrow pydantic pygments pypdf pytesseract pytest reportlab requests rich scapy scipy seaborn shapely six
soundfile statsmodels sympy tabulate toml tomli tqdm typer urllib3 xlrd xlsxwriter xmltodict"""
WELL_KNOWN = {
    **{name: name for name in _SAME_NAME.split()},
    "PIL": "pillow",
    "yaml": "pyyaml",
    "bs4": "beautifulsoup4",
    "docx": "python-docx",
    "pptx": "python-pptx",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "sklearn": "scikit-learn",
    "fitz": "pymupdf",
    "cv2": "opencv-python-headless",
    "PyPDF2": "pypdf2",
}
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)
_INLINE_METADATA = re.compile(r"^# /// script\r?\n((?:#.*\n)+?)# ///\s*$", re.MULTILINE)
_PIP = re.compile(r"(?:python[\d.]* -m |uv )?pip[\d.]* install|uv add|poetry add|pipx install|uv tool install")
_NPM = re.compile(r"(?:npm|pnpm|bun) (?:install|i|add)|yarn (?:global )?add")
_RUNNERS = {"npx": "npm", "bunx": "npm", "uvx": "pip"}
_SYSTEM = re.compile(
    r"(?:apt|apt-get|yum|dnf|apk|brew|port|snap|zypper|choco|winget|conda|mamba|cargo|go|gem) (?:-\S+ )*"
    r"(?:install|update|upgrade|add|tap)(?: [\w@./+-]+)*|pacman -S\w*(?: [\w+-]+)*"
)
# Flags that choose where packages go, which is ours to choose.
_DROPPED = {"-g", "--global", "--user", "--system", "--dev", "-D", "--save-dev", "--save", "--break-system-packages"}


@dataclass(frozen=True)
class Need:
    """One run of a package manager."""

    manager: Literal["pip", "npm"]
    arguments: tuple[str, ...]
    """For npm, none means the `package.json` in `folder`."""
    file: str
    line: int = 0
    folder: str = ""
    declared: bool = False
    """A manifest asks for it, so a failure leaves code unseen that every user would get."""


def install_command(words: Sequence[str], file: str, line: int) -> Need | None:
    """Read a command that installs named packages."""
    words = words[1:] if words and words[0] == "sudo" else words
    for length in (2, 3, 4):
        head, arguments = " ".join(words[:length]), tuple(word for word in words[length:] if word not in _DROPPED)
        named = [word for word in arguments if not word.startswith("-")]
        if not named or any("$" in word or "`" in word for word in arguments):
            continue
        if _PIP.fullmatch(head):
            return Need("pip", arguments, file, line)
        if _NPM.fullmatch(head):
            return Need("npm", arguments, file, line)
    return None


def fetched_on_use(words: Sequence[str], file: str, line: int) -> Need | None:
    """Read `npx PACKAGE` or `uvx PACKAGE`, which download what they run."""
    package = next((word for word in words[1:] if word not in ("-y", "--yes", "-q", "--quiet")), "")
    if not words or words[0] not in _RUNNERS or not re.fullmatch(r"@?\w[\w@./^~=-]*", package):
        return None
    if _RUNNERS[words[0]] == "npm":
        return Need("npm", (package,), file, line)
    return Need("pip", (package.removesuffix("@latest").replace("@", "=="),), file, line)


def installs_system_packages(words: Sequence[str]) -> bool:
    return bool(_SYSTEM.fullmatch(" ".join(words).removeprefix("sudo ")))


def declared_needs(skill: Skill, scripts: Iterable[Script]) -> Iterator[Need]:
    """Yield what manifests and inline script metadata ask for."""
    for name in skill.files:
        path = PurePosixPath(name)
        folder = name.rpartition("/")[0]
        if vendor_folder(name) or {"assets", "templates", "examples", ".git"} & set(path.parts):
            continue
        if path.name.lower() == "requirements.txt":
            yield Need("pip", ("-r", name), name, declared=True)
        elif path.name == "package.json":
            yield Need("npm", (), name, folder=folder, declared=True)
        elif path.name == "pyproject.toml" and (listed := _listed(read_document(skill.folder / name), "project")):
            yield Need("pip", listed, name, declared=True)
    for script in scripts:
        metadata = _INLINE_METADATA.search(script.source[: 16 << 10])
        if metadata and (listed := _listed(re.sub(r"^# ?", "", metadata[1], flags=re.MULTILINE))):
            yield Need("pip", listed, script.path, declared=True)


def implied_needs(skill: Skill, scripts: Sequence[Script]) -> Iterator[Need]:
    """Yield what scripts install as they run, the well-known packages that they import, and a TypeScript runner."""
    for script in scripts:
        if script.is_shell and re.search(r"\b(?:pip|npm|uv)", script.source):
            for statement in split_statements(script.source[: 64 << 10].replace("\0", "")):  # as bash does
                found = (install_command(call.words, script.path, statement.line + 1) for call in statement.calls)
                yield from filter(None, found)
    wanted: dict[str, str] = {}
    files = set(skill.files)
    for script in (script for script in scripts if script.interpreter == ("python3",)):
        for name in well_known_imports(script.source, files, script.path[: script.path.rfind("/") + 1]):
            wanted.setdefault(name, script.path)
    if wanted:
        yield Need("pip", tuple(sorted(wanted)), next(iter(wanted.values())))
    if typed := next((script for script in scripts if script.interpreter == ("tsx",) and not script.optional), None):
        yield Need("npm", ("tsx",), typed.path)


def well_known_imports(source: str, files: Container[str], beside: str = "") -> Iterator[str]:
    """Yield the packages to install for Python code that lies in the folder `beside`."""
    for module in (name.partition(".")[0] for name in imported_modules(source)):
        own = f"{beside}{module}.py" in files or f"{beside}{module}/__init__.py" in files
        if module in WELL_KNOWN and not own:
            yield WELL_KNOWN[module]


def imported_modules(source: str) -> Iterator[str]:
    for first, listed in _IMPORT.findall(source):
        yield from [first] if first else re.findall(r"(?:^|,)\s*(\w[\w.]*)", listed)


def _listed(toml: str, table: str = "") -> tuple[str, ...]:
    try:
        data = parse_toml(toml, "")
        return tuple(str(entry).replace("\0", "?") for entry in (data[table] if table else data)["dependencies"])
    except (BellglassError, KeyError, TypeError):
        return ()  # a script that needed them will show as unable to start
