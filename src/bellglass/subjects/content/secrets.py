"""Taking the user's secrets and folders out of settings. Not even a hash may come from a secret.

It blanks less than `subjects.text.secrets`, since a change to what is blanked goes unnoticed.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from bellglass.catalogue.lists import whole_token
from bellglass.subjects.mcp.secrets.values import SWITCHES, names_secret
from bellglass.url_tokens import likely_tokens

SECRET = "[secret]"
# A path, an address, a variable or a command says where the secret is, and that can matter.
_VALUE = r"""(?![./~$]|\w+://)(?:(?<=["'])(?!.?\$[({])[^\s"'`]{1,4000}(?=["'])"""
_VALUE += r"""|(?<!["'])[^\s"'`;|&<>(){},\\]{1,4000}(?![^\s"',;&\\]))"""
_NAMED = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{1,100}})(?:["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}["']?|(?P<apart>",\s{{0,99}}"| ))"""
    rf"(?=(?P<value>{_VALUE}))"
)
_SHAPED = (
    r"://[^/:@\s]{0,200}:([^/\s@$]{1,500})@",
    r"(?i)\b(?:bearer|basic) +([\w.+/=~-]{8,})",
    whole_token(),
    r"PRIVATE KEY-----((?:[A-Za-z0-9+/=\r\n]|\\[rn]){1,20000})-----END",
)


def blanked(text: str) -> str:
    spans = [match.span(1) for pattern in _SHAPED for match in re.finditer(pattern, text)]
    for match in _NAMED.finditer(text):
        is_setting = not match["apart"] or match["name"].startswith("--")
        if is_setting and names_secret(match["name"]) and match["value"].lower() not in SWITCHES:
            spans.append(match.span("value"))
    return without_spans(text, spans, SECRET)


def without_spans(text: str, spans: Iterable[tuple[int, int]], mask: str) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if end > done:
            parts += [text[done:start], mask * (start >= done)]
            done = end
    return "".join(parts) + text[done:]


def without_url_tokens(text: str) -> str:
    """Webhooks and hosted servers have their token in the path, where it can look like anything."""

    def blank(url: re.Match[str]) -> str:
        rest = url[2]
        for token in sorted(likely_tokens(f"//host{rest}") - {SECRET}, key=len, reverse=True):
            rest = rest.replace(token, SECRET)
        return url[1] + rest

    return re.sub(r"""(\b(?:http|ws)s?://[^\s/?"'\\]*)([^\s"'\\]*)""", blank, text)


def without_folders(text: str, folders: Mapping[str, str]) -> str:
    """Put its name in place of each folder, and `~` in place of the home folder."""
    names = {
        form: name for folder, name in folders.items() for form in (os.path.abspath(folder), os.path.realpath(folder))
    }
    names |= {str(Path.home()): "~"}
    for folder in sorted(names.keys() - {"/"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.~-]){re.escape(folder)}(?![\w.-])", names[folder], text)
    return text
