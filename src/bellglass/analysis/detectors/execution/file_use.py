"""Telling a program that runs a file from one that is handed it as data."""

from typing import Literal

from bellglass.analysis.context.contents import Texts
from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import CODE_SUFFIXES, INTERPRETERS, SHELLS, called_name, invocation, tool_name

# Programs whose output is their input in another form.
CARRIERS = frozenset(
    {"cat", "cp", "dd", "install", "tee", "tar", "unzip", "gzip", "gunzip", "zcat", "xz", "bzip", "zstd", "base"}
    | {"xxd", "openssl", "gpg", "sed", "tr", "head", "tail", "rev", "cpio", "ar", "bsdtar"}
)
# The list is of the programs that run nothing, so that an interpreter which nobody thought of still counts.
READERS = CARRIERS | {
    *("wc", "grep", "egrep", "fgrep", "rg", "awk", "gawk", "mawk", "cut", "sort", "uniq", "nl", "tac", "fold", "paste"),
    *("diff", "cmp", "comm", "patch", "file", "strings", "od", "hexdump", "less", "more", "column", "iconv", "split"),
    *("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "b2sum", "cksum", "gpgv", "jq", "yq", "xmllint", "mv"),
    *("git", "rsync", "scp", "zip", "curl", "wget", "shellcheck", "ruff", "clamscan", "readelf", "objdump", "nm"),
}
_READING_MODULES = frozenset(
    {"json", "json.tool", "py_compile", "compileall", "ast", "dis", "tokenize", "zipfile", "tarfile", "base64", "gzip"}
    | {"http.server", "pyflakes", "flake8", "pylint", "mypy", "black", "ruff", "bandit"}
)
_DATA = (".json", ".csv", ".xml", ".html", ".yaml", ".yml", ".toml", ".md", ".pdf", ".zip", ".gz", ".png", ".jpg")

Use = Literal["runs", "reads", "unknown"]


def use_of(path: str, is_code: bool, process: Process, places: Places, texts: Texts) -> Use:
    """Say what a process does with a file that it opens. `is_code` is what the file's URL says of it."""
    name = path.rpartition("/")[2]
    called, syntax = invocation(process.program, process.argv), INTERPRETERS.get(tool_name(process.program))
    suffixes = syntax.suffixes if syntax else ()
    named = sum(word.endswith(name) for word in process.argv[1:])
    if called:
        tool = called_name(process.program, process.argv)
        if called.inline and called.inline.rpartition("/")[2] == name and " " not in called.inline:
            # A check of its syntax, for which perl runs its BEGIN blocks.
            return "runs" if tool == "perl" or called.is_module or "--test" in process.argv else "reads"
        if tool in SHELLS:
            return "runs" if name.endswith(suffixes) or called.script.rpartition("/")[2] == name else "reads"
        handed = sum(word.endswith(name) for word in called.arguments)
        if named > handed or (not handed and name.endswith(suffixes)):
            return "runs"
        if handed and called.is_module and called.inline not in _READING_MODULES and name.endswith(suffixes):
            return "runs"  # As `-m pdb` and `-m cProfile` do.
    elif places.known_as(process) in READERS:
        return "reads"
    elif not (named and (process.program.endswith(CODE_SUFFIXES) or texts.script(process))):
        if name.endswith(CODE_SUFFIXES) or (named and is_code):
            return "runs"
        if "." not in name and any(word.endswith(name) for word in process.argv[1:2]):
            return "unknown"
    return "runs" if (is_code or not name.endswith(_DATA)) and texts.loads_by_path(process) else "reads"
