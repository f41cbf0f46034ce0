"""Finds the arrays whose entry the date or the machine chooses. That hides a value with no branch."""

import re

_TRIGGER = re.compile(
    rb"[(`] *(?:date|uname|hostname|whoami|id)\b|%\(|\b(?:S?RANDOM|EPOCH\w+|OSTYPE|HOSTNAME|USER|E?UID)\b"
)
_ASSIGNMENT = re.compile(rb"(?<![\w-])([A-Za-z_]\w{0,80})(\[[^\]\n]{1,80}\])?\+?=(\([^)]{0,4096}\)|[^\n;]{0,200})")
_ENTRY = re.compile(rb"""(?:"[^"]*"|'[^']*'|[^\s"'])+""")
_GATHERED = re.compile(rb"\$\(|`|\$\{?[@\d]|\[@\]|\*")
_MOST_ENTRIES = 12


class Arrays:
    def __init__(self, code: bytes) -> None:
        self._sizes: dict[bytes, int] = {}
        self._triggers: set[str] = set()
        gathered = set()
        for name, key, value in _ASSIGNMENT.findall(code) if re.search(rb"\$\{\w+\[[^@*]", code) else ():
            if key or value.startswith(b"("):
                self._sizes[name] = self._sizes.get(name, 0) + (1 if key else len(_ENTRY.findall(value[1:-1])))
                gathered |= {name} if _GATHERED.search(value) else set()
            elif self._is_trigger(value):
                self._triggers.add(name.decode())
        # Those hold the user's files, and not the author's text.
        self._sizes |= dict.fromkeys(gathered, 0)

    def choices(self, name: bytes, index: bytes) -> int:
        """Return how many entries are to be tried in place of `${name[index]}`."""
        return min(self._sizes.get(name, 0), _MOST_ENTRIES) if self._is_trigger(index) else 0

    def _is_trigger(self, code: bytes) -> bool:
        # Arithmetic needs no `$`.
        names = {name.decode() for name in re.findall(rb"[A-Za-z_]\w*", code)}
        return bool(_TRIGGER.search(code) or names & self._triggers)
