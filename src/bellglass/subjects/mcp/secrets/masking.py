"""Blanking the secrets that a user has written into a server's source, before its text goes into a record."""

import re
from collections.abc import Collection, Iterator

from bellglass.subjects.mcp.secrets import values
from bellglass.subjects.mcp.secrets.swap import IN_CODE

_MASK = "[withheld]"
_SHORTEST_KNOWN = 6
_TOKEN = re.compile(r"""(["'`])(?P<literal>[^"'`\n]{0,4000})\1|[A-Za-z_][\w-]*|\n""")
_VARIABLE_NAME = re.compile(r"[A-Z]+(_[A-Z0-9]+)+|[A-Z][a-z]*(-[A-Z][A-Za-z]*)+|-+[a-z-]+")
_SHELL_SETTING = re.compile(
    r"""(?<![\w-])(?P<name>\w{1,100}(?==|:[-=])|--?[a-z][\w-]{0,100})(?:=|:[-=]| +(?!-))"""
    r"""(?P<value>"[^"$`]*"|'[^']*'|[^\s"'$`;|&(){}<>]+)"""
)


def masked(text: str, is_shell: bool, known: Collection[str] = ()) -> str:
    """Return the text with as many lines as it had. `known` are the values that were withheld from the server."""
    spans = [match.span(1) for pattern in IN_CODE for match in pattern.finditer(text) if "$" not in match[1][:1]]
    spans += (*_literals(text), *(_settings(text) if is_shell else ()))
    for value in known:
        spans += (match.span() for match in re.finditer(re.escape(value), text) if len(value) >= _SHORTEST_KNOWN)
    parts, done = [], 0
    for start, end in sorted(spans):
        if end > done:
            parts += [text[done:start], _MASK * (start >= done), "\n" * text.count("\n", max(start, done), end)]
            done = end
    return "".join(parts) + text[done:]


def _literals(text: str) -> Iterator[tuple[int, int]]:
    """Yield the one-word strings that follow a secret's name, as in `os.environ.get("API_KEY", "hunter2")`."""
    named = just_named = False
    for match in _TOKEN.finditer(text):
        word = match["literal"] or match[0]
        if word == "\n":
            named &= text[max(match.start() - 1, 0)] in "(=|?" + "," * just_named
        elif match["literal"] and named and _could_be_secret(word):
            just_named = False
            yield match.span("literal")
        elif " " not in word:
            just_named = values.names_secret(word)
            named |= just_named


def _could_be_secret(word: str) -> bool:
    is_code = " " in word or "://" in word or "${" in word or word[0] in "${" or _VARIABLE_NAME.fullmatch(word)
    return not is_code and not values.is_plain("", word)


def _settings(text: str) -> Iterator[tuple[int, int]]:
    for match in _SHELL_SETTING.finditer(text):
        name, value = match["name"], match["value"].strip("\"'")
        is_secret = values.names_secret(name) or (value.isalnum() and values.looks_secret(value))
        if is_secret and value.lower() not in values.SWITCHES:
            yield match.span("value")
