"""Keeping the user's key and a URL's tokens out of what is stored."""

import base64
import re
from urllib.parse import quote

import httpx

_USUAL_SEGMENT = re.compile(r"v\d+[a-z]*\d*|api|openai|anthropic|chat|completions|messages|")
_SHORTEST_KEY = 8


class Redaction:
    """Servers repeat the key that they refuse, and the path that they do not know."""

    def __init__(self, key: str, url: httpx.URL) -> None:
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode() if url.userinfo else ""
        segments = [segment for segment in url.path.split("/") if not _USUAL_SEGMENT.fullmatch(segment)]
        query = [value or name for name, value in url.params.multi_items()]
        keys = [key, login, url.password or url.username]
        self._anything = _pattern([*keys, url.username, *segments, *query])
        # A reply is scored, so nothing that could be an ordinary word is taken out of it.
        self._keys = _pattern([each for each in keys if len(each) >= _SHORTEST_KEY])

    def error(self, text: str) -> str:
        return self._anything.sub("[key]", text)

    def reply(self, text: str) -> str:
        return self._keys.sub("[key]", text)


def _pattern(secrets: list[str]) -> re.Pattern[str]:
    forms = {
        form for secret in secrets if secret for form in (secret, quote(secret, safe=""), secret.replace("/", r"\/"))
    }
    parts = [
        re.escape(form) if len(form) >= _SHORTEST_KEY else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
    ]
    return re.compile("|".join(parts) or "(?!)")
