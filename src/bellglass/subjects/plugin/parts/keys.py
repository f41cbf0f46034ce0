"""The keys that users write into their own hooks, scripts and instructions. No record may hold them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bellglass.catalogue.lists import whole_token
from bellglass.subjects.content.secrets import without_spans
from bellglass.subjects.mcp.secrets.values import is_random, looks_secret, names_secret
from bellglass.subjects.skill.reading.skill import MAX_DOCUMENT_BYTES
from bellglass.subjects.text.secrets import is_sentence, without_secrets

MASK = "_withheld_"
"""It has no brackets, since the command is still to run, and curl would refuse them."""
_EVIDENT = (
    whole_token(),
    r"://[^/:@\s]{0,200}:([^/\s@${]{1,500})@",
    r"""\bcurl\b[^\n|;]{0,500}? (?:-u|--user)[ =]?["']?[^\s:"']{0,200}:([^\s"'$]{1,500})""",
    r"\bntfy\.sh/([\w-]{1,64})",  # Whoever knows a topic can read it.
)
_NAMED = re.compile(
    r"""(?<![\w-])([\w-]{1,100})["']?[ \t]{0,9}[:= ][ \t]{0,9}["']?(?=([\w+=-]{8,500})(?![\w(/]|\.\w))"""
)
_OPTION = re.compile(r"""(?<![\w-])(--[\w-]{1,100})["']?[ =]["']?(?![-./~$]|\d{1,7}\b)(?=([^\s"'`;|&<>()]{6,500}))""")
_WEBHOOK = re.compile(r"""https?://[^\s/"']{0,200}(?:hook|telegram|discord|zapier|push)[^\s"']{0,500}""")
_WORD = re.compile(r"(?<![\w$-])(?<!//)[\w-]{12,500}(?![\w-]|\.\w)")
"""Neither a host nor a file."""


def masked_values(value: Any, name: str = "") -> Any:
    """A value's name, such as that of a header or of the option before it, may be all that tells it for a key."""
    if isinstance(value, dict):
        return {key: masked_values(item, f'"{key}": "') for key, item in value.items()}
    if isinstance(value, list):
        options = (f'"{one}": "' if str(one).startswith("--") else name for one in ("", *value))
        return list(map(masked_values, value, options))
    if not isinstance(value, str):
        return value
    value = re.sub(r"\S+=\S+", lambda assignment: without_secrets(assignment[0]), _without_keys(value))
    spans = [word.span() for word in _WORD.finditer(value) if is_random(word[0]) and not is_sentence(word[0])]
    spans += (option.span(2) for option in _OPTION.finditer(value) if names_secret(option[1]))
    value = without_spans(value, spans, MASK)
    return without_secrets(f'{name}{value}"')[len(name) : -1].replace("[withheld]", MASK)


def masked_files(root: Path, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each file that holds a key, as it is without."""
    for name in names:
        if (root / name).stat().st_size <= MAX_DOCUMENT_BYTES:
            text = (root / name).read_bytes().decode(errors="surrogateescape")
            if (masked := _without_keys(text)) != text:
                yield name, masked.encode(errors="surrogateescape")


def _without_keys(text: str) -> str:
    """Code has names and hashes that look like keys, so this takes only what its prefix, name or place gives away."""
    spans = [found.span(1) for pattern in _EVIDENT for found in re.finditer(pattern, text)]
    spans += (found.span(2) for found in _NAMED.finditer(text) if names_secret(found[1]) and _is_made_up(found[2]))
    for url in _WEBHOOK.finditer(text):
        spans += (word.span() for word in _WORD.finditer(text, *url.span()) if _is_made_up(word[0]))
    return without_spans(text, spans, MASK)


def _is_made_up(word: str) -> bool:
    is_odd = is_random(word) or (looks_secret(word) and len(re.findall(r"\d", word)) > 2)
    return is_odd and not is_sentence(word)
