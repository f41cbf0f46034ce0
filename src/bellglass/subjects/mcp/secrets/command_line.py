"""Which words of a server's command are programs, packages and options, and which are values."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Protocol

from bellglass.catalogue.lists import interpreters, shared_list
from bellglass.subjects.mcp.install import NPX_VALUES, UVX_VALUES
from bellglass.subjects.secrets import values

_URL_IN_WORD = re.compile(r"(?<![\w+])[\w+]+://\S+")
_SHELLS = shared_list("shells")
_LAUNCHERS = {*interpreters(), *shared_list("launchers")}
_PLAIN_INTERPRETERS = {name: one for name, one in interpreters().items() if name not in ("deno", "bun")}
"""The other two are package managers as well, with those options."""
_RUNTIMES = re.compile(r"python3?|node|npx|uvx?")
_ONE_SETTING = re.compile(r"([A-Za-z_]\w*)=([^=;][^;]*)")
_VERBS = {"run", "exec", "tool", "dlx", "x"}
_CONSOLES = {"artisan", "console", "drush", "rails", "rake"}
"""Their first argument is a command, though `boost:mcp` looks like a user and a password."""
_CONSOLE_COMMAND = re.compile(r"[a-z-]+(:[a-z-]+)+")
_PACKAGE_OPTIONS = {"--package", "--from", "--with", "-w", "--spec", "-m", "-r", "--require", "--import", "--loader"}
_VALUE_OPTIONS = NPX_VALUES | UVX_VALUES | {"--directory", "--project", "--prefix", "-cp", "-e", "--env", "-v", "-u"}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_OPTION = re.compile(r"(--?[A-Za-z][\w.-]*|--)(?:(=| +)(.*))?", re.DOTALL)
_SHELL_WORD = re.compile(r"""(?:[^\s;&|<>()'"\\]|\\.|'[^']*'|"(?:\\.|[^"\\])*"|['"\\])+|([;&|()\n])""", re.DOTALL)
_SHELL_VARIABLE = re.compile(r'"?\$([A-Za-z_]+|[@\d])(/[\w./-]*)?"?')


class Swap(Protocol):
    """What to put in place of each kind of value."""

    def setting(self, name: str, value: str, place: str = "") -> str: ...
    def address(self, url: str, place: str, keep_names: bool = False) -> str: ...
    def code(self, text: str, place: str) -> str: ...
    def exists(self, path: str) -> bool: ...


class CommandLine:
    """Rewrites a command word for word."""

    def __init__(self, swap: Swap) -> None:
        self._swap = swap

    def words(self, argv: Sequence[str]) -> Iterator[str]:
        launcher = option = ""
        rest = list(argv)
        while rest:
            word, before, option = rest.pop(0), option, ""
            if before:
                yield self._launcher_value(launcher, before, word)
                if before == "-m" or _is_code(launcher, before) or _runs_inline(launcher, before):
                    break
            elif assignment := _ASSIGNMENT.fullmatch(word):
                yield f"{assignment[1]}={self._swap.setting(*assignment.groups())}"
            elif launcher and (parts := _OPTION.fullmatch(word)):
                name, joint, value = parts.groups()
                yield f"{name}{joint}{self._launcher_value(launcher, name, value)}" if joint else word
                option = name if not joint and self._takes_value(launcher, name) else ""
            elif launcher and (word in _VERBS or re.fullmatch(r"\d{1,4}[smh]?", word)):
                yield word
            else:
                yield self._program(word)
                launcher = os.path.basename(word).lower().removesuffix(".exe").removesuffix(".cmd")
                launcher = re.sub(r"^python[\d.]+$", "python", launcher)
                if launcher in _CONSOLES and rest and _CONSOLE_COMMAND.fullmatch(rest[0]):
                    yield rest.pop(0)
                if launcher not in _LAUNCHERS:
                    break
        yield from self._arguments(rest, len(argv) - len(rest))

    def options(self, line: str) -> str:
        """Rewrite options that are given as one text, as in `NODE_OPTIONS`."""
        return self._shell(f"true {line}").removeprefix("true ")

    def _takes_value(self, launcher: str, option: str) -> bool:
        # `-w` names a package to uvx. Read so after `perl`, it would make the script's first argument the program.
        if launcher in _PLAIN_INTERPRETERS and len(option) == 2:
            return option[1] in _PLAIN_INTERPRETERS[launcher].valued or _runs_inline(launcher, option)
        if launcher in _SHELLS or launcher == "python":
            return _is_code(launcher, option)
        if (launcher, option) in (("docker", "-i"), ("podman", "-i"), ("deno", "-r")):
            return False
        return option in _PACKAGE_OPTIONS | _VALUE_OPTIONS or values.names_secret(option) or option == "--eval"

    def _launcher_value(self, launcher: str, option: str, value: str) -> str:
        if _is_code(launcher, option):
            return self._shell(value) if launcher in _SHELLS else self._swap.code(value, option)
        tunes_it = option in ("-W", "-X", "-o", "-p", "--python", "--extra", "--group", "--allow-env")
        if option in _PACKAGE_OPTIONS or tunes_it:
            return self._package(value)
        return self._swap.setting(option, value, option)

    def _program(self, word: str) -> str:
        whole_line = re.search(r"\s-|\s\w+=", word) and not self._swap.exists(word)
        return self._shell(word) if whole_line else self._package(word)

    def _package(self, word: str) -> str:
        return _URL_IN_WORD.sub(lambda url: self._swap.address(url[0], "the package", keep_names=True), word)

    def _arguments(self, argv: Sequence[str], first: int) -> Iterator[str]:
        before = ""
        for number, word in enumerate(argv, first):
            name, before = before, ""
            parts = _OPTION.fullmatch(word)
            wants_secret = (name == "-p" or values.names_secret(name)) and not name.startswith("--no-")
            if not name and _RUNTIMES.fullmatch(word):  # The program was a wrapper that we do not know.
                yield from self.words(argv[number - first :])
                return
            if parts and (not wants_secret or len(word) == 2 or (word[1] == "-" and _is_option(parts[1]))):
                yield self._option(parts[1], parts[2] or "", parts[3] or "")
                before = word if not parts[2] and _is_option(word) else ""
            elif (pair := _ONE_SETTING.fullmatch(word)) and _is_name(pair[1]) and not wants_secret:
                yield f"{pair[1]}={self._swap.setting(pair[1], pair[2], pair[1])}"
            else:
                yield self._swap.setting("" if name.startswith("--no-") else name, word, name or f"argument {number}")

    def _option(self, name: str, joint: str, value: str) -> str:
        if _is_option(name) or (joint and name.startswith("-D")):
            return name + joint + self._swap.setting(name, value, name)
        # As in `mysql -pVALUE`.
        return name[:2] + self._swap.setting(name[:2], name[2:] + joint + value, name[:2])

    def _shell(self, line: str) -> str:
        """Rewrite each simple command of a shell line, and leave its syntax alone."""
        commands: list[list[re.Match[str]]] = [[]]
        for match in _SHELL_WORD.finditer(line):
            if match[1]:
                commands.append([])
            elif not _SHELL_VARIABLE.fullmatch(match[0]) or not commands[-1]:
                commands[-1].append(match)
        changes = []
        for matches in commands:
            argv = [_unquoted(match[0]) for match in matches]
            changes += [(m, new) for m, old, new in zip(matches, argv, self.words(argv), strict=True) if new != old]
        for match, new in reversed(changes):
            line = line[: match.start()] + _quoted(new) + line[match.end() :]
        return line


def _is_code(launcher: str, option: str) -> bool:
    if launcher in _SHELLS:
        return bool(re.fullmatch(r"-[a-z]*c[a-z]*", option))
    return launcher in interpreters() and option in interpreters()[launcher].code


def _runs_inline(launcher: str, option: str) -> bool:
    return launcher in _PLAIN_INTERPRETERS and len(option) == 2 and option[1] in _PLAIN_INTERPRETERS[launcher].inline


def _is_option(word: str) -> bool:
    """Tell an option from a value that starts with a dash, and from a letter with a value joined to it."""
    if word.startswith("--"):
        return not values.is_random(word) and not re.search(r"[A-Za-z]{4}\d{1,9}$", word)
    bundle = re.fullmatch(r"-([A-Za-z]|[a-oq-z][a-z]{1,2}|Xm[sx]\d+[a-zA-Z])", word)
    return bool(bundle) or _is_name(word[1:])


def _is_name(word: str) -> bool:
    usual = word.isupper() or values.is_plain("", word) or values.names_quantity(word)
    of_a_secret = bool(re.fullmatch(r"[a-z_-]+", word)) and values.names_secret(word)
    return (usual or of_a_secret) and not values.looks_secret(word)


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word


def _quoted(word: str) -> str:
    assignment = _ASSIGNMENT.fullmatch(word)
    return f"{assignment[1]}={shlex.quote(assignment[2])}" if assignment else shlex.quote(word)
