"""What a command line says about well-known programs."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from bellglass.catalogue import lists
from bellglass.catalogue.lists import Interpreter
from bellglass.record.event import Event

SHELLS = frozenset(lists.shared_list("shells"))
CODE_SUFFIXES = lists.code_suffixes()
INTERPRETERS = lists.interpreters()
_SHELL, _PYTHON = INTERPRETERS["sh"], INTERPRETERS["python"]
_FILTERS = lists.shared_list("filters")
_STREAM = re.compile(r"-|/dev/stdin|/(?:dev|proc/self)/fd/\d+")


class Invocation(NamedTuple):
    """Where an interpreter takes its code from: `script`, `inline`, or else a pipe or socket."""

    script: str = ""
    inline: str | None = None
    arguments: tuple[str, ...] = ()
    """What the code is given. Empty if the script may really be the value of an option that we do not know."""
    is_module: bool = False
    """`inline` names a module."""

    @property
    def streamed(self) -> bool:
        return not self.script and self.inline is None


def tool_name(program: str) -> str:
    """Return `python` for `/usr/bin/python3.11`. Some npm packages name a Linux program like `bun.exe`."""
    return program.rpartition("/")[2].removesuffix(".exe").rstrip("0123456789.")


def called_name(program: str, argv: tuple[str, ...]) -> str:
    """Return a program's `tool_name`. Only busybox goes by the name that it is called by."""
    name = tool_name(program)
    return tool_name(argv[0]) if name == "busybox" and argv else name


def program_name(event: Event) -> str:
    """Return the kernel's name for the program that an exec starts. Only for busybox does `argv[0]` choose it."""
    name = posixpath.basename(event.resource)
    return posixpath.basename(event.argv[0]) if name == "busybox" and event.argv else name


def starts_shell(event: Event) -> bool:
    return program_name(event) in SHELLS


def invocation(program: str, argv: tuple[str, ...]) -> Invocation | None:
    """Read an interpreter's command line. Any other program gives nothing."""
    name = called_name(program, argv)
    if name in _FILTERS and "-f" in argv[1:-1]:
        at = argv.index("-f", 1) + 1
        return Invocation() if _STREAM.fullmatch(argv[at]) else Invocation(argv[at], arguments=argv[at + 1 :])
    syntax = INTERPRETERS.get(name)
    if syntax is None or not argv:
        return None
    words, may_be_value = iter(argv[1:]), False
    for word in words:
        if _STREAM.fullmatch(word):
            break
        if word in ("--version", "--help", "--test", "--check") or word.startswith(("--eval", "--print")):
            return Invocation(inline=next(words, word))
        if word in ("--rcfile", "--init-file"):
            next(words, None)
            continue
        if word == "run" and name in ("deno", "bun"):
            continue
        if not word.startswith(("-", "+") if syntax is _SHELL else "-"):
            sure = not may_be_value or word.endswith(syntax.suffixes)
            return Invocation(word, arguments=tuple(words) if sure else ())
        may_be_value = word.startswith("--") and "=" not in word
        if not word.startswith("--"):
            called = _shell_options(word, words) if syntax is _SHELL else _options(syntax, word, words)
            if called is not None:
                return called
    return Invocation(arguments=tuple(words))


def _options(syntax: Interpreter, word: str, words: Iterator[str]) -> Invocation | None:
    """Read one word of options letter by letter, as getopt does: the `c` of `-Wonce` is no option."""
    for at, letter in enumerate(word[1:], 2):
        rest = word[at:]
        if letter in syntax.inline:
            code = rest if rest.strip(syntax.inline) else next(words, word)
            return Invocation(inline=code, arguments=tuple(words), is_module=syntax is _PYTHON and letter == "m")
        if letter in syntax.valued and not rest:
            next(words, None)
        if letter in syntax.valued + syntax.attached:
            break
    return None


def _shell_options(word: str, words: Iterator[str]) -> Invocation | None:
    for letter in word:
        if letter in _SHELL.valued:
            next(words, None)
    if "c" in word or ("n" in word and word.startswith("-")):
        code = next((one for one in words if not one.startswith("-")), word)
        return Invocation(inline=code, arguments=tuple(words))
    return Invocation() if "s" in word else None


def absolute(path: str, cwd: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, path))
