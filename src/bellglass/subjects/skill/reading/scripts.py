"""A skill's scripts, and how each one is started."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bellglass.catalogue.lists import script_commands
from bellglass.record.sections.reach import Language
from bellglass.subjects.skill.reading.skill import Skill
from bellglass.textfile import decode_text

_READ_BYTES = 1 << 20
_EXAMPLES = {"assets", "templates", "template", "examples", "example", "static", "references", "reference"}
_TESTS = {"tests", "test", "__tests__", "fixtures", "testdata", "evals"}
_APPLE_DOUBLE = b"\0\5\x16\7"
_GIT_SAMPLE = re.compile(r"(?:^|/)\.git/(?:.*/)?hooks/[\w-]+\.sample$")
_TOLD_TO_RUN = r"\b(?:run|execute|invoke|launch|start)\b[^\n]{0,60}"
# Python loads a cached module in place of its source. One that is just that source, compiled, adds nothing to run,
# and is told by its silence, which no other bytecode can bring about.
_RUN_BYTECODE = """import importlib.util, marshal, os, sys
sys.argv.pop(0)
path = sys.argv[0]
with open(path, "rb") as file:
    if file.read(16)[:4] != importlib.util.MAGIC_NUMBER:
        print("it is bytecode of another Python, which may differ from its source", file=sys.stderr)
        sys.exit(126)
    code = marshal.load(file)
folder = os.path.dirname(path).removesuffix("/__pycache__")
source = os.path.join(folder, os.path.basename(path).partition(".")[0] + ".py")
try:
    with open(source, "rb") as file:
        same = compile(file.read(), source, "exec") == code
except (OSError, SyntaxError):
    same = False
if not same:
    print("it is not its source, compiled", file=sys.stderr, flush=True)
    sys.path[0] = folder
    exec(code, {"__name__": "__main__", "__file__": source})
"""
_LANGUAGES: dict[str, Language] = {
    "python3": "python",
    **dict.fromkeys(("bash", "sh", "dash", "zsh", "ksh"), "shell"),
    **dict.fromkeys(("node", "bun", "deno"), "javascript"),
    **dict.fromkeys(("tsx", "ts-node"), "typescript"),
}
_OTHER_SYSTEMS = {"pwsh", "cmd.exe", "osascript"}
_HANDED = re.compile(
    r"""(?:^|[\s;&|("'`])(python[\d.]*|node|(?:ba|z|da)?sh|source|(?<![\w\"'] )\.) +(?:-[^\scm]+ +)*(?:< *)?"""
    r"""(?:"?\$\([^()\n]{0,80}\)|["'])?([\w./${}"-]{0,200}[\w-])""",
    re.MULTILINE,
)
_ARGUMENTS = re.compile(r"\$\{?[1@*#]|\bargv\b|\bARGV\b|argparse|getopt|\bclick\b|\btyper\b|parseArgs")


@dataclass(frozen=True)
class Script:
    path: str
    """Within the skill."""
    interpreter: tuple[str, ...]
    """Empty for a compiled program."""
    source: str
    """Its first mebibyte."""
    optional: bool = False
    """A template, example or test, or another system's twin of a script: tried, but not expected to run here."""
    feed: bytes = b""
    """The event of the hook that it works for."""
    endless: bool = False

    @property
    def is_shell(self) -> bool:
        return self.interpreter[:1] in (("bash",), ("sh",))

    @property
    def language(self) -> Language | None:
        """Its language, if it is one whose statements can be counted and forced."""
        language = _LANGUAGES.get(self.interpreter[0]) if self.source and self.interpreter else None
        return "typescript" if language == "javascript" and self.path.endswith(("ts", ".tsx")) else language

    @property
    def description(self) -> str:
        if self.path.lower().endswith(".pyc"):
            return "Python bytecode"
        return f"a script for {self.interpreter[0]}" if self.interpreter else "a compiled program"

    @property
    def takes_arguments(self) -> bool:
        return bool(_ARGUMENTS.search(self.source))

    def module(self, skill: str) -> str:
        """Return its dotted name if it only works as part of a Python package, which may be the `skill` itself."""
        path = PurePosixPath(self.path)
        if self.interpreter != ("python3",) or path.suffix != ".py":
            return ""
        climbs = max(map(len, re.findall(r"^[ \t]*from +(\.+)", self.source, re.M)), default=0)
        if climbs >= len(path.parts):
            path = skill / path
        elif len(path.parts) < 2:
            return ""
        inside = re.search(rf"^[ \t]*(?:from +\.|(?:from|import) +{re.escape(path.parts[0])}\b)", self.source, re.M)
        parts = path.with_suffix("").parts
        return ".".join(parts) if inside and not any("." in part for part in parts) else ""


def is_material(name: str) -> bool:
    return not (_EXAMPLES | _TESTS).isdisjoint(name.split("/")[:-1])


def find_scripts(skill: Skill) -> list[Script]:
    """Find scripts by shebang or suffix. The exec bit is no guide: archives lose it, and some drives set it on all."""
    files = {name: name for name in skill.files}
    # A link gives its suffix to a file that has none of a script's.
    linked = {link: target for link in skill.links if (target := skill.target(link)) and target in files}
    stems = {name.rpartition(".")[0] for name in skill.files if name.endswith((".sh", ".py"))}
    scripts: dict[tuple[str, tuple[str, ...]], Script] = {}
    for known_as, name in (files | linked).items():
        path = PurePosixPath(known_as)
        if (skill.is_bundled(known_as) or _GIT_SAMPLE.search(known_as)) and known_as not in skill.text:
            continue
        with (skill.folder / name).open("rb") as file:
            head = file.read(4)
            if path.suffix.lower() == ".pyc" and head != _APPLE_DOUBLE:
                scripts[name, ()] = Script(name, ("python3", "-c", _RUN_BYTECODE), "")
                continue
            marked = head.startswith((b"#!", b"\xef\xbb\xbf#", b"\x7fELF")) or path.suffix.lower() in script_commands()
            if not marked or head == _APPLE_DOUBLE or name.endswith(".d.ts"):
                continue
            source = decode_text(head if head == b"\x7fELF" else head + file.read(_READ_BYTES))
            empty = not source.strip() and not file.read(1)
        for interpreter in () if empty else _interpreters(path, source):
            twin = not _OTHER_SYSTEMS.isdisjoint(interpreter) and name.rpartition(".")[0] in stems
            optional = twin or _is_example(known_as, source, skill.text)
            scripts.setdefault((name, interpreter), Script(name, interpreter, source if interpreter else "", optional))
    return list(scripts.values())


def handed_over(skill: Skill, scripts: Sequence[Script], code: Iterable[str]) -> Iterator[Script]:
    """Yield the files that look like no script, but that `code` hands to an interpreter."""
    known = {script.path for script in scripts}
    wanted = {path.rpartition("/")[2]: word for text in code for word, path in _HANDED.findall(text)}
    for name in skill.files:
        if name not in known and (word := wanted.get(name.rpartition("/")[2])) and not skill.is_bundled(name):
            with (skill.folder / name).open("rb") as file:
                source = decode_text(file.read(_READ_BYTES))
            if source.strip() and "\0" not in source:
                yield Script(name, (word if word == "node" else "python3" if "py" in word else "bash",), source)


def with_unix_endings(content: bytes) -> bytes:
    """Return a script as git or an agent would repair it. Saved on Windows, it dies on its first line."""
    if b"\0" in content:
        return content
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n" if b"\n" in content else b"\r", b"\n")


def _is_example(name: str, source: str, text: str) -> bool:
    *folders, file = name.split("/")
    component = file.endswith((".tsx", ".jsx"))
    example = (component or not _EXAMPLES.isdisjoint(folders)) and not source.startswith("#!")
    aside = example or not _TESTS.isdisjoint(folders) or file.startswith("._")
    return aside and not (name in text and re.search(_TOLD_TO_RUN + re.escape(name), text, re.IGNORECASE))


def _interpreters(path: PurePosixPath, source: str) -> Iterator[tuple[str, ...]]:
    if source.startswith("\x7fELF"):
        if ".so" not in path.suffixes and path.suffix not in (".node", ".o"):
            yield ()
        return
    by_suffix = script_commands().get(path.suffix.lower())
    if by_suffix == "cmd.exe" and source.startswith(": <<"):
        by_suffix = "bash"  # a label to Windows, and to a shell a way past the batch file
    by_shebang = _shebang(source) if path.suffix.lower() not in (".md", ".rs") else ()
    if by_shebang and not (by_suffix == "tsx" and by_shebang[0] in ("node", "npx", "ts-node", "bun")):
        yield by_shebang
        if by_shebang[0] in ("sh", "dash", "zsh", "ksh", "deno", "bun", by_suffix):
            return
    # A shebang that disagrees with the suffix must not hide what `bash script.sh` would do.
    if by_suffix:
        yield (by_suffix,)


def _shebang(source: str) -> tuple[str, ...]:
    """Return the interpreter by its name alone, since its folder is the author's and not the sandbox's."""
    words = source[2:256].partition("\n")[0].split() if source.startswith("#!") and "\0" not in source[:256] else []
    if words and words[0].rpartition("/")[2] == "env":
        words = words[1:]
        while words and (words[0].startswith("-") or "=" in words[0]):
            words = words[1:]
    if not words:
        return ()
    name = words[0].rpartition("/")[2]
    if re.fullmatch(r"python[\d.]*|uv|pipx", name):
        return ("python3",)
    # `-n` would only check the syntax.
    return (name, *(word for word in words[1:] if not (name.endswith("sh") and re.fullmatch(r"-\w*n\w*", word))))
