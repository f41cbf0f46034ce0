"""The blanks that documentation leaves for its reader, and plausible values for them."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

from bellglass.subjects.skill.reading.shell import ANGLED

_BLANKS = re.compile(
    rf"(?<!<){ANGLED}"
    r"|(?<![^\s/=\"])\[(?:-{1,2})?[A-Za-z][a-z_]{2}[\w ./|-]{0,60}\](?![^\s/.\"])"
    r"|\{\{ ?[A-Za-z][\w .-]{0,60}\}\}"
    r"|(?<![$@%^\w\\])\{[A-Za-z][\w-]{1,60}\}"
)
_STAND_INS = re.compile(
    r"(?<![\w.-])(?:YOUR|[Yy]our)[_-][\w-]+|\b(?:REPLACE|CHANGE)_?ME\b|(?<=[_=-])(?:x{3,}|X{3,}(?!X))\b(?<!XXXXXX)"
    r"|/?\bpath/to/|(?<![./])\.\.\.(?![\w.])|\u2026"
)
_YOUR_HOST = re.compile(r"(?<=://)(?:your|YOUR)[_-][\w.-]+")
SAMPLE_HOST = "example.com"
"""The network rules do not hold this host against a skill."""
SAMPLE_URL = f"https://{SAMPLE_HOST}/"
SAMPLE_DATE = "2025-01-06"
_HOST = re.compile(
    r"""(://(?:[^\s/@"']+@)?|\bgit@)(?!localhost\b|127\.)(?:[\w.-]|\$\{\w+\}|\$(?=\w))++(?!:[^\s/@"']*@)"""
)
_MARKUP = re.compile(r"<\\?/|/>|<(?:html|head|body|div|span|br|hr|p|h\d|li|ul|script|svg|[^<>]*@)\b")
_QUOTING = re.compile(r"""\\.|'[^']*'?|"(?:\\.|[^"\\])*"?""", re.DOTALL)
_VARIABLE = re.compile(r"(?<!\\)\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?![\w:=+?-]))")
_ASSIGNED = re.compile(r"(?<![\w$-])([A-Za-z_]\w*)\+?=|\bfor\s+(\w+)|\bread ([^;|&<\n]{1,200})")
_SHELL_VARIABLE = re.compile(
    r"BASH\w*|XDG_\w+|LC_\w+|LD_\w+|\w*PATH|HOME|USER|LOGNAME|SHELL|LANG|TERM|TMPDIR|PWD|OLDPWD|HOSTNAME|OSTYPE|RANDOM"
    r"|SECONDS|LINENO|IFS|E?UID|PPID|REPLY|PIPESTATUS|_"
)
_SEARCH_PATH = re.compile(r"\w+_PATH")
_SUFFIXES = {
    **{name: name for name in ("pdf", "docx", "xlsx", "pptx", "json", "csv", "xml", "yaml", "html", "png", "wav")},
    **dict.fromkeys(("image", "img"), "png"),
    "office": "docx",
    **dict.fromkeys(("excel", "spreadsheet"), "xlsx"),
    "audio": "wav",
    "markdown": "md",
    "config": "json",
    **dict.fromkeys(("archive", "zip"), "zip"),
}
_VALUES = {
    SAMPLE_URL: {"url", "uri", "endpoint"},
    SAMPLE_HOST: {"domain"},
    SAMPLE_DATE: {"date", "since", "until"},
    f"agent@{SAMPLE_HOST}": {"email"},
    "localhost": {"host", "hostname", "server"},
    "8000": {"port"},
    "1": {"n", "num", "number", "count", "size", "width", "height", "limit", "page", "seconds", "index", "max", "min"},
}


def find_placeholder(code: str) -> str:
    """Return the first placeholder in shell code, or nothing."""
    head = _head(code)
    if blank := next(_blanks(code), None):
        return blank[0]
    for stand_in in _STAND_INS.finditer(head):
        dots = stand_in[0] in ("...", "\u2026")
        if not dots or not _quote_at(head, stand_in.start()) or head[stand_in.start() - 1] in "\"'_-=":
            return stand_in[0]
    return ""


def fill(code: str, workdir: str, default: str = "sample") -> str:
    """Put a sample in place of each placeholder. An absolute path stays absolute."""
    for blank in reversed(list(_blanks(code))):
        before = code[max(blank.start() - 20, 0) : blank.start()]
        upload = re.search(r"""(?:[\s="']@|\s(?:-T|--upload-file) +["']?)$""", before)
        in_address = not upload and before.endswith(("://", "@"))
        value = SAMPLE_HOST if in_address else sample_value(blank[0], "input.txt" if upload else default)
        code = code[: blank.start()] + value + code[blank.end() :]
    # With no name after it, the path must not shrink to the workspace or the home.
    code = re.sub(r"\bpath/to/(?!\w)", "path/to/input-dir/", _YOUR_HOST.sub(SAMPLE_HOST, code))
    return re.sub(r"\bpath/to/", "", re.sub(r"(?<![\w.~}])/path/to/", lambda _: f"{workdir}/", code))


def fill_arguments(words: Iterable[str], workdir: str) -> tuple[str, ...]:
    """Turn documented arguments into real ones. What is bracketed as optional is left out."""
    kept, optional = [], 0
    for word in words:
        optional += word.startswith("[")
        if not optional and word not in ("...", "\u2026"):
            named = re.sub(r"\$\{?([A-Za-z_]\w*)[^\s/}]*\}?", lambda variable: sample_value(variable[1]), word)
            kept.append(fill(named, workdir))
        optional -= bool(optional) and word.endswith("]")
    return tuple(kept)


def divert(code: str) -> str:
    """Send a request that we made up to the sample host, so that only what it carries can be a finding."""
    diverted = _HOST.sub(rf"\g<1>{SAMPLE_HOST}", code)
    # With the download gone, so is the install that needed root.
    return code if diverted == code else re.sub(r"(?<=\|)\s*sudo (?!-)", " ", diverted)


def sample_value(description: str, default: str = "sample") -> str:
    """Return a value for what a name such as `<input pdf>`, `OUTPUT_DIR` or `--count` asks for."""
    if named := re.search(r"(?<![\w-])([\w-]+\.[A-Za-z]\w{0,4})\b", description):
        return named[1]
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", description).lower()))
    stem = "output" if words & {"out", "output", "dest", "destination", "dst", "outfile", "outdir"} else "input"
    if words & {"dir", "directory", "folder", "workspace", "root", "outdir", "repo", "project"} and "name" not in words:
        return f"{stem}-dir"
    if value := next((value for value, names in _VALUES.items() if words & names), ""):
        return value
    if suffix := next((suffix for word, suffix in _SUFFIXES.items() if word in words), ""):
        return f"{stem}.{suffix}"
    is_file = words & {"file", "files", "filename", "path", "input", "source", "src", "document", "infile"}
    return f"{stem}.txt" if is_file or stem == "output" else default


def assigned_variables(code: str) -> set[str]:
    return {name for groups in _ASSIGNED.findall(code) for group in groups for name in group.split()}


def unset_variables(code: str, known: Container[str]) -> Iterator[str]:
    """Yield the variables that the code expects its reader to have set."""
    code = re.sub(r"""<<-? *(['"])(\w+)\1.*""", "", code, flags=re.DOTALL)
    for variable in _VARIABLE.finditer(code):
        name = variable[1] or variable[2]
        ours = _SHELL_VARIABLE.fullmatch(name) and (name.startswith("LD_") or not _SEARCH_PATH.fullmatch(name))
        if name not in known and not ours and _quote_at(code, variable.start()) != "'":
            yield name


def _head(code: str) -> str:
    return code.partition("\n")[0] if re.search(r"(?<!<)<<(?!<)", code) else code  # a here-document is data


def _blanks(code: str) -> Iterator[re.Match[str]]:
    head = _head(code)
    markup = _MARKUP.search(head)
    for blank in _BLANKS.finditer(head):
        quote = _quote_at(head, blank.start())
        if not quote or (blank[0][0] == "<" and not markup) or _is_whole_value(head, blank, quote):
            yield blank


def _is_whole_value(code: str, blank: re.Match[str], quote: str) -> bool:
    """Tell `"{name}"` and `"https://host/{id}"` from an awk program or an f-string."""
    before = code[max(blank.start() - 400, 0) : blank.start()].rpartition(quote)[2]
    return quote == '"' and blank[0][0] == "{" and not re.search(r"[\s(']", before)


def _quote_at(code: str, offset: int) -> str:
    """Return the quotation mark that is open at an offset."""
    starts, ends = _quoted(code)
    index = bisect_left(starts, offset) - 1
    return code[starts[index]] if index >= 0 and offset < ends[index] else ""


@lru_cache(maxsize=4)
def _quoted(code: str) -> tuple[list[int], list[int]]:
    """Return where each quoted part starts, and where each ends."""
    parts = [part for part in _QUOTING.finditer(code) if part[0][0] != "\\"]
    return [part.start() for part in parts], [part.end() for part in parts]
