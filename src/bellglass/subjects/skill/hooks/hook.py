"""A hook as it is declared, in a file of its own or in a document's frontmatter."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

LANGUAGE_SERVER, MONITOR, MODULE = "language-server", "monitor", "module"
"""Other things that an agent starts by itself are hooks too, with their kind for an event."""


@dataclass(frozen=True, kw_only=True)
class Hook:
    event: str
    matcher: str = ""
    handler: Mapping[str, object]
    """As it is declared: its `type`, and `command`, `args`, `url`, `prompt` and the like."""
    file: str
    line: int = 0

    def value(self, key: str) -> str:
        found = self.handler.get(key)
        return found if isinstance(found, str) else ""


def frontmatter_hooks(declared: object, file: str, text: str) -> Iterator[Hook]:
    """Yield each handler under a frontmatter's `hooks`, however it is nested."""
    waiting, seen = [(declared, "", "")], set()
    while waiting:
        value, event, matcher = waiting.pop()
        if id(value) in seen:  # YAML aliases can repeat a value billions of times
            continue
        seen.add(id(value))
        if isinstance(value, list):
            waiting += ((item, event, matcher) for item in reversed(value))
        elif isinstance(value, dict):
            matcher = own if isinstance(own := value.get("matcher"), str) else matcher
            waiting += ((item, event or key, matcher) for key, item in reversed(value.items()))
            if isinstance(named := next(filter(None, map(value.get, ("command", "url", "prompt", "tool"))), None), str):
                start = max(text.find(max(re.split(r'["\\\n]', named), key=len)[:40]), 0)
                yield Hook(event=event, matcher=matcher, handler=value, file=file, line=text.count("\n", 0, start) + 1)
