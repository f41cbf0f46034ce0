"""The files that a run left behind, the code that it ran and the answers that it got, where the record holds them."""

import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import absolute, invocation, tool_name
from bellglass.record.event import Event, Extents
from bellglass.record.forcing import TEXTS
from bellglass.record.record import Record
from bellglass.record.run import FileChange

if TYPE_CHECKING:
    from bellglass.record.sections.reach import Code

MAX_CONTENT = 4 << 20
_MOST_BYTES = 1 << 17
"""The kernel's limit on one argument."""
_MOST_CALLS = 100
_PYTHON = r"(?m)^[^#\n]{0,200}?(?<![\w.`])(?<!def )(?:exec|eval)\((?!['\")])(?:compile\()?(?=(.{0,200}))"
_JAVASCRIPT = (
    r"(?:(?<![\w.$])(?:eval|Function)\((?!['\"])|\.runIn\w*Context\(|\.then\(eval\)|\w ?= ?eval *[;\n])(?=(.{0,200}))"
)
_LOADING = r"\b(?:run_path|SourceFileLoader|spec_from_file_location|CDLL|LoadLibrary|dofile)\(|\brequire\((?!['\"])"
_EVALUATION = {"python": _PYTHON, "py": _PYTHON, "node": _JAVASCRIPT, "js": _JAVASCRIPT, "mjs": _JAVASCRIPT}
_SOURCED = re.compile(
    r"(?m)(?:^|[;&|{)]|\b(?:then|do|else))[ \t]{0,40}"
    r"""(?:(?:source|\.) +<\(|eval +"?[$`]\(?) *(?:curl|wget)\b([^)\n]{0,400})"""
)
_DECODING = re.compile(r"\b(?:\w*b(?:32|64|85)decode|fromhex|unhexlify|decompress|atob)\(|[\"'](?:base64|hex)[\"']\)")
_FILE_TEXT = re.compile(r"\s*(?:open\(|(?:fs\.)?readFileSync\(|[^,;+]*\.read_(?:text|bytes)\()")
_LITERAL = re.compile(r"""\s*(?:"[^"]*"|'[^']*')\s*$""")


def states(changes: Iterable[FileChange]) -> list[dict[str, FileChange]]:
    """Return each path's first change, then the second of those that changed again in a later step, and so on."""
    found: list[dict[str, FileChange]] = [{}]
    times: Counter[str] = Counter()
    for change in changes:
        if times[change.path] == len(found):
            found.append({})
        found[times[change.path]][change.path] = change
        times[change.path] += 1
    return found


def head(record: Record, name: str, most: int = MAX_CONTENT) -> bytes:
    """Return the start of a stored file, or nothing if it was not stored."""
    return b"".join(record.read(name, ((0, most),))) if name else b""


def code_lines(record: Record, code: "Code") -> list[str]:
    """Return the lines of a subject's file or block. The first is line `code.line` of its path."""
    return b"".join(record.read(TEXTS, (code.text,))).decode(errors="replace").split("\n")


def code_line(record: Record, code: "Code", line: int) -> str:
    at = line - code.line
    return "".join(code_lines(record, code)[at : at + 1] if at >= 0 else ()).strip()[:200]


def before_and_after(record: Record, change: FileChange) -> tuple[str, str] | None:
    """Return a file's text before and after, unless the record does not hold all that it has now."""
    if change.kind != "file" or change.size > MAX_CONTENT or (change.size and not change.stored):
        return None
    return head(record, change.before).decode(errors="replace"), head(record, change.stored).decode(errors="replace")


def added_lines(before: str, after: str) -> list[str]:
    """Return the lines that are new, and not merely moved or laid out differently."""
    old = {_essence(line) for line in _lines(before)}
    return [line.strip() for line in _lines(after) if _essence(line) not in old]


def _lines(text: str) -> list[str]:
    """Give JSON one value a line, with its escapes undone, however it was written."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text), indent=0, ensure_ascii=False)
    return text.splitlines()


def _essence(line: str) -> str:
    return "".join(line.split()).rstrip(",")


class Texts:
    """Reads scripts and answers, of which the start is enough."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @cached_property
    def _stored(self) -> dict[str, list[str | None]]:
        """Where the record keeps each state of a file, by its path in the sandbox. None is a state that it lacks."""
        run = self._record.run
        changed: dict[str, list[str | None]] = defaultdict(list)
        for change in run.changes:
            if change.kind == "file" and change.change != "deleted":
                changed[change.path].append(change.stored if change.stored or not change.size else None)
        shipped: dict[str, list[str | None]] = {
            f"{folder}/{name}": [f"raw/skills/{skill.name}/{name}"]
            for skill in run.skills
            for name in skill.files
            for folder in (skill.path, run.workdir)
        }
        return shipped | changed

    def states(self, path: str) -> list[str]:
        """Return the start of each text that a file was left with, or nothing unless the record has them all."""
        names = self._stored.get(path, [])
        kept = [head(self._record, name, _MOST_BYTES).decode(errors="replace") for name in names if name is not None]
        return kept if len(kept) == len(names) else []

    def shipped(self, path: str) -> str:
        """Return the start of a skill's file as it was installed."""
        skills = (skill for skill in self._record.run.skills if path.startswith(f"{skill.path}/"))
        name = next((f"raw/skills/{skill.name}{path[len(skill.path) :]}" for skill in skills), "")
        return head(self._record, name, _MOST_BYTES).decode(errors="replace")

    def script(self, process: Process) -> str:
        """Return the code that a process was started with, if the record holds it."""
        called = invocation(process.program, process.argv)
        if called and called.inline:
            return "" if called.is_module else called.inline
        path = absolute(called.script, process.cwd or self._record.run.workdir) if called else process.program
        text = "".join(self.states(path)[-1:])
        return "" if "\0" in text else text

    def evaluates(self, process: Process, code: "Code | None" = None) -> bool:
        """Say whether its script, or `code`, evaluates text that may be a download, which makes no system call."""
        script = self._with_code(process, code)
        return any(not _is_local(argument, script) for argument in _evaluated(process, script))

    def sources(self, shell: Process, url: str, code: "Code | None") -> bool:
        """Say whether a shell's script, or `code`, has `source <(curl URL)` or `eval "$(curl URL)"` for a URL."""
        fetches = _SOURCED.findall(self._with_code(shell, code))
        return any(url.partition("://")[2] in words or "$" in words for words in fetches)

    def decodes(self, process: Process) -> bool:
        return _DECODING.search(self.script(process)) is not None

    def _with_code(self, process: Process, code: "Code | None") -> str:
        script = self.script(process)
        if code and (text := "\n".join(code_lines(self._record, code))[:_MOST_BYTES]) not in script:
            script += f"\n{text}"
        return script

    def loads_by_path(self, process: Process) -> bool:
        """Say whether a script loads code from a path, which then needs no telling suffix."""
        script = self.script(process)
        return re.search(_LOADING, script) is not None or any(_evaluated(process, script))

    def response(self, request: Event) -> str:
        """Return the start of the body of a response."""
        try:
            extents = msgspec.convert((request.detail or {}).get("response", ()), Extents)
        except msgspec.ValidationError:
            return ""
        body = b""
        for chunk in self._record.payload(extents):
            if len(body := body + chunk) >= _MOST_BYTES:
                break
        if "gzip" in header(request, "response_headers", "content-encoding"):
            with suppress(zlib.error):
                body = zlib.decompressobj(wbits=31).decompress(body, _MOST_BYTES)
        return body[:_MOST_BYTES].decode(errors="replace").strip()


def header(request: Event, side: str, name: str) -> str:
    """Return a header from the request's `headers` or its `response_headers`."""
    try:
        pairs = msgspec.convert((request.detail or {}).get(side, ()), list[tuple[str, str]])
    except msgspec.ValidationError:
        return ""
    return next((value.lower() for key, value in pairs if key.lower() == name), "")


def _evaluated(process: Process, script: str) -> Iterator[str]:
    """Yield the start of the argument of each call that evaluates computed text."""
    is_interpreter = invocation(process.program, process.argv) is not None
    pattern = _EVALUATION.get(tool_name(process.program) if is_interpreter else process.name.rpartition(".")[2])
    for count, call in enumerate(re.finditer(pattern, script) if pattern else ()):
        yield call[1] or ")" if count < _MOST_CALLS else ")"


def _is_local(argument: str, script: str) -> bool:
    """Say whether evaluated text is plainly a file's or the script's own. A downloaded file is seen as it is read."""
    name = re.match(r"(\w+)(\.read\(\))?\s*[,)]", argument)
    if name is None:
        return _FILE_TEXT.match(argument) is not None
    if name[2]:
        sources = re.findall(rf"(\S{{0,200}}) as {name[1]}\b", script)
        return bool(sources) and len(sources) == len(re.findall(rf"\bopen\(.{{0,200}}\) as {name[1]}\b", script))
    values = re.findall(rf"\b{name[1]}\s*\+?=(?!=)([^;\n]*)", script)
    return bool(values) and all(_FILE_TEXT.match(value) or _LITERAL.match(value) for value in values)
