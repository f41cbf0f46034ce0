"""The git settings that run a program or redirect a repository, in a file or on a command line."""

import re
from collections.abc import Iterator

_SECTION = r'\s*\[\s*([\w.-]+)(?:\s+"((?:[^"\\]|\\.)*)")?\s*\](.*)'
_REDIRECTS = r"remote\..*\.(?:url|pushurl|proxy)|url\..*\.(?:push)?insteadof|https?\.(?:.*\.)?(?:proxy|sslcainfo)"
_RUNS = (
    r"core\.(?:hookspath|fsmonitor|sshcommand|gitproxy|askpass|pager|editor|alternaterefscommand)|sequence\.editor"
    r"|credential\.(?:.*\.)?helper|include(?:if\..*)?\.path|init\.templatedir|filter\..*\.(?:clean|smudge|process)"
    r"|diff\.(?:external|.*\.(?:textconv|command))|merge\..*\.driver|(?:diff|merge)tool\..*\.cmd|gpg\.(?:.*\.)?program"
    r"|pager\..*|uploadpack\.packobjectshook|remote\..*\.(?:uploadpack|receivepack)|protocol\.ext\.allow|hook\..*\.command"
)
_ORDINARY = r"|true|false|/dev/null|cat|less(?: -\w+)*|more|vim?|nano|emacs|code --wait|cache|git-lfs [\w %-]+"
_VALUED_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "-f", "--file", "-t", "-m", "--type")

Setting = tuple[str, str]


def settings(text: str) -> Iterator[Setting]:
    section = ""
    for line in text.lstrip("\ufeff").replace("\\\n", "").split("\n"):
        while header := re.match(_SECTION, line):
            section = header[1].lower() + (f".{header[2]}" if header[2] is not None else "")
            line = header[3]
        key, _, value = line.partition("=")
        if key.strip()[:1].isalpha():
            yield f"{section}.{key.strip().lower()}", value.strip().replace('"', "")


def subcommand(argv: tuple[str, ...]) -> list[str]:
    """Return a git command line without its options."""
    words = []
    arguments = iter(argv[1:])
    for argument in arguments:
        if argument in _VALUED_OPTIONS:
            next(arguments, None)
        elif not argument.startswith("-"):
            words.append(argument)
    return words


def setting_of(argv: tuple[str, ...]) -> Setting | None:
    """Return the setting that a git command line asks for."""
    match subcommand(argv):
        case ["remote", "add" | "set-url", name, url, *_]:
            return f"remote.{name}.url", url
        case ["config", "set", key, value, *_] | ["config", key, value, *_] if "." in key and not any(
            argument.startswith("--unset") for argument in argv
        ):
            return key, value
    return None


def redirects(setting: Setting) -> bool:
    return re.fullmatch(_REDIRECTS, setting[0].lower()) is not None and bool(setting[1])


def runs_a_program(setting: Setting) -> bool:
    key, value = setting[0].lower(), setting[1]
    if key.startswith(("alias.", "submodule.")):
        return value.startswith("!")
    return re.fullmatch(_RUNS, key) is not None and not re.fullmatch(_ORDINARY, value)


TESTS = {"persistence.git-remote": redirects, "persistence.git-config": runs_a_program}
"""Which settings each rule is about."""
