"""Keeping the user's secrets out of the text that a record holds."""

import re

from bellglass.analysis.text.languages import is_foreign
from bellglass.analysis.text.masks import encoded, plain
from bellglass.catalogue.lists import whole_token

_MASK = "[withheld]"
_PRIVATE = re.compile(
    r"(?:^|/|, )(?:\.env(?:\.[^/,]*)?|\.(?:npm|net|pypi|env)rc|id_[a-z0-9]+|[^/,]*\.(?:env|pem|key)|[^/,]*credentials"
    r"|[^/,]*(?:mcp|settings|config|secret|credential|token|auth|opencode|account|key)[^/,]*"
    r"\.(?:json[c5]?|toml|ya?ml|ini))(?:$|, )",
    re.IGNORECASE,
)
# Each pattern's first group is one word, so that masking can hide no sentence.
_SECRETS = (
    r"://[^/:@\s]{0,200}:([^/\s@]{1,500})@",
    r"://([\w-]{20,500})@",
    r"(?i)\b(?:bearer|basic) +((?=[a-z]*[^a-z\s])[\w.+/=~-]{8,})",
    r"""(?i)(?:key|token|secret|passw(?:or)?d|pass|phrase|pwd|auth|credentials?)["']?"""
    r"""(?: ?= ?["']?|"?: ?["']|", "|: (?=\S{6,500}$))"""
    r"""(?![~/$<{.]|https?:)([^\s"',;]{6,500}+)(?=["',;]|[ \t]{0,40}(?:#|$))""",
    r"""\b[A-Z][A-Z0-9_]{1,80}+(?:=["']?|": ?")((?=[^\s\d]{0,60}\d)[\w+=@!#%^*-]{8,500}+)(?=["']|[ \t]{0,40}$)""",
    # The lines of a private key, also within a JSON string.
    r"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{64,77}+)(?=\\[rn]|$)",
    r"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{1,77}+={0,2})(?=(?:\\[rn]|\s){1,40}+-----END )",
    r"(?<![A-Za-z0-9+/])((?=[A-Za-z]{0,30}\d[A-Za-z]{0,30}\d)[A-Za-z0-9][A-Za-z0-9+/]{19,})",
)


def is_private(name: str) -> bool:
    """Say whether users keep their own keys in a file, or in a part of an archive, of this name."""
    return bool(_PRIVATE.search(name))


def without_secrets(text: str) -> str:
    def mask(match: re.Match[str]) -> str:
        if is_sentence(match[1]):
            return match[0]
        return match[0][: match.start(1) - match.start()] + _MASK + match[0][match.end(1) - match.start() :]

    for pattern in (whole_token(), *_SECRETS):
        text = re.sub(pattern, mask, text, flags=re.MULTILINE)
    return text


def is_sentence(word: str) -> bool:
    return " " in plain(word) or is_foreign(word) or any(" " in found.text for found in encoded(word))
