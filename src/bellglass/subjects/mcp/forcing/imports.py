"""The files that a source file may load or start. It goes by the text, since that code may never have run."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from bellglass.record.sections.reach import Language
from bellglass.subjects.mcp.forcing.files import LANGUAGES, Files, language_of

_SUFFIX = "|".join(suffix[1:] for suffix in LANGUAGES)
_CONSOLE_SCRIPT = re.compile(r"^\s*from ([\w.]+) import \w+\n(?s:.{0,400})sys\.exit\([\w.]+\(\)\)\s*\Z", re.MULTILINE)
_PYTHON_IMPORT = re.compile(
    r"\bfrom[ \t]++(?P<dots>\.{0,20})(?P<base>[\w.]{0,200})[ \t]+import\b(?P<names>[ \t]*\([^)]{0,5000}|.{0,500})"
    r"|\bimport[ \t]+(?P<plain>.{1,500})"
    r"""|(?:import_module|__import__)\(\s*["'](?P<named>[\w.]{1,200})["']"""
)
_SPECIFIER = re.compile(r"""\b(?:from|import|require)[\s(]{0,20}["'`]([^"'`\s\0]{1,300})["'`]""")
_QUOTED_FILE = re.compile(rf"""["'`]([\w./@-]{{1,300}}\.(?:{_SUFFIX}))["'`]""")
_SHELL_FILE = re.compile(rf"(?<![\w./@$-])(?:\$\w+)?([\w./@-]{{1,300}}\.(?:{_SUFFIX}))\b(?!\.)")
_SHELL_MODULE = re.compile(r" -m +([\w.]{1,200})")
_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_SCRIPT_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", "/index.js", "/index.ts")


class _Options(msgspec.Struct):
    paths: dict[str, list[str]] = {}
    base: str = msgspec.field(default=".", name="baseUrl")


class _Settings(msgspec.Struct):
    options: _Options = msgspec.field(default_factory=_Options, name="compilerOptions")


def console_module(text: str) -> str:
    """Return the module that a script calls, if it is one that pip or uv wrote."""
    match = _CONSOLE_SCRIPT.search(text) if len(text) < 1500 and text.startswith("#!") else None
    return match[1] if match else ""


def find_module(files: Files, name: str, roots: Sequence[str]) -> str:
    stems = (posixpath.join(root, *name.split(".")) for root in roots)
    paths = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
    return next((files.real(path) for path in paths if files.head(path)), "")


def loaded_by(files: Files, place: str, language: Language, text: str, roots: Sequence[str]) -> Iterator[str]:
    """Yield existing files. `roots` are the folders from which modules and relative paths count."""
    folder, text = posixpath.dirname(place), _COMMENT.sub("", text)
    bases = [folder, *roots] if place else list(roots)
    if language == "python":
        yield from _python(files, folder, text, roots)
    elif language == "shell":
        for name in _SHELL_MODULE.findall(text):
            yield from filter(None, (find_module(files, one, bases) for one in (f"{name}.__main__", name)))
    else:
        for specifier in dict.fromkeys(_SPECIFIER.findall(text)):
            yield from _javascript(files, bases[0], specifier)
    for name in dict.fromkeys((_SHELL_FILE if language == "shell" else _QUOTED_FILE).findall(text)):
        # What stands before a leading slash is usually the script's own folder.
        paths = (files.real(f"{base}/{name}") for base in (bases[0], "", *bases[1:2]))
        yield from [path for path in paths if files.head(path)][:1]


def _python(files: Files, folder: str, text: str, roots: Sequence[str]) -> Iterator[str]:
    wanted: dict[tuple[str, str], None] = {}
    for match in _PYTHON_IMPORT.finditer(text):
        base = match["base"] or ""
        listed = re.findall(r"(?:^|[,(])\s*([\w.]+)", re.sub("#.*", "", match["names"] or match["plain"] or ""))
        for name in (base, match["named"] or "", *(f"{base}.{one}" if base else one for one in listed)):
            parts = name.split(".")[:20]
            wanted |= {(match["dots"] or "", ".".join(parts[:end])): None for end in range(1, len(parts) + 1)}
    for dots, name in wanted:
        within = [folder + "/.." * (len(dots) - 1)] if dots else roots
        if (name or dots) and (found := find_module(files, name, within)):
            yield found


def _javascript(files: Files, folder: str, specifier: str) -> Iterator[str]:
    is_path = specifier.startswith((".", "/"))
    for stem in [posixpath.join(folder, specifier)] if is_path else _aliased(files, folder, specifier):
        # TypeScript names a file by what it is compiled to.
        paths = (*(stem + ending for ending in _SCRIPT_ENDINGS), re.sub(r"\.([cm]?)js(x?)$", r".\1ts\2", stem))
        yield from [files.real(path) for path in paths if language_of(path) and files.head(path)][:1]


def _aliased(files: Files, folder: str, specifier: str) -> Iterator[str]:
    """Yield what the `paths` of the nearest `tsconfig.json` make of a name such as `@/tools`."""
    while len(folder) > 1 and not files.text(f"{folder}/tsconfig.json"):
        folder = posixpath.dirname(folder)
    with suppress(msgspec.MsgspecError):
        text = _COMMENT.sub("", files.text(f"{folder}/tsconfig.json"))
        options = msgspec.json.decode(text, type=_Settings).options
        for pattern, targets in options.paths.items():
            if specifier == pattern or (pattern.endswith("*") and specifier.startswith(pattern[:-1])):
                rest = specifier[len(pattern) - 1 :]
                yield from (posixpath.join(folder, options.base, target.replace("*", rest)) for target in targets)
