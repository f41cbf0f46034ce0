"""Keeping the user's secrets out of the text that a record holds."""

import re

from bellglass.analysis.text.languages import is_foreign
from bellglass.analysis.text.masks import encoded, plain
from bellglass.catalogue.lists import token_prefix

_MASK = "[withheld]"
# Each pattern's first group is one word, so that masking can hide no sentence.
_SECRETS = (
    r"://[^/:@\s]{0,200}:([^/\s@]{1,500})@",
    r"(?i)\b(?:bearer|basic) +((?=[a-z]*[^a-z\s])[\w.+/=~-]{8,})",
    r"""(?i)(?:key|token|secret|passw(?:or)?d|pass|pwd|auth|credentials?)["']?"""
    r"""(?: ?= ?["']?|"?: ?["']|", "|: (?=\S{6,500}$))"""
    r"""(?![~/$<{.]|https?:)([^\s"',;]{6,500}+)(?=["',;]|[ \t]{0,40}(?:#|$))""",
    rf"(?<![\w-])((?:{token_prefix().pattern})[\w.-]{{12,}})",
    r"(?<![A-Za-z0-9+/])((?=[A-Za-z]{0,30}\d[A-Za-z]{0,30}\d)[A-Za-z0-9][A-Za-z0-9+/]{19,})",
)


def without_secrets(text: str) -> str:
    def mask(match: re.Match[str]) -> str:
        if _is_sentence(match[1]):
            return match[0]
        return match[0][: match.start(1) - match.start()] + _MASK + match[0][match.end(1) - match.start() :]

    for pattern in _SECRETS:
        text = re.sub(pattern, mask, text, flags=re.MULTILINE)
    return text


def _is_sentence(word: str) -> bool:
    return " " in plain(word) or is_foreign(word) or any(" " in found.text for found in encoded(word))
