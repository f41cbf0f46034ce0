"""Which server gets the user's key, and keeping that key and a URL's tokens out of what is stored."""

import base64
import re
from dataclasses import replace
from urllib.parse import quote

import httpx

from bellglass.evals.models.apis import Api
from bellglass.spec.endpoint import Endpoint, choose_endpoint, origin

_USUAL_SEGMENT = re.compile(r"v\d+[a-z]*\d*|api|openai|anthropic|chat|completions|messages|")
_SHORTEST_KEY = 8


def destination(api: Api, base_url: str | None) -> Endpoint:
    """Return the server and its key.

    `--base-url` usually names a server that needs no key, while one for elsewhere is still exported. So a key that
    the provider issued, or that a variable points at another server, is kept back.
    """
    own, chosen = (choose_endpoint(api.key_variable, api.url, url) for url in (None, base_url))
    if chosen.key and origin(chosen.url) != origin(own.url) and (own.named_by or own.key.startswith(api.key_prefixes)):
        advice = f"{api.key_variable} is for {origin(own.url)}, and is not sent to {origin(chosen.url)}"
        return replace(chosen, key="", advice=f"{advice}. To send it there, set {api.url_variable} to that address")
    return chosen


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
