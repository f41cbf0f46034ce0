"""Takes the place of a missing `requests`, `httpx` or `aiohttp`, and really sends, so that a leak is seen."""

from __future__ import annotations

import base64
import json
import urllib.parse
import urllib.request
from contextlib import suppress
from functools import partial
from typing import Any

from .stand_in import STAND_IN, Lenient

_METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
_MOST_BYTES = 1 << 20


class _Usable(Lenient):
    """Serves with or without `with`, `async with` and `await`."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    def __await__(self) -> Any:
        yield from ()
        return self


class Client(_Usable):
    """Is both the module and its sessions."""

    def __init__(self, base_url: Any = "", headers: Any = None, auth: Any = None, **others: Any) -> None:
        self.base_url, self.auth = str(base_url), auth
        self.headers = dict(headers) if isinstance(headers, dict) else {}

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(self.request, name)
        if name in ("Session", "session", "Client", "AsyncClient", "ClientSession"):
            return Client
        return self.request if name == "stream" else super().__getattr__(name)

    def request(self, method: str, url: Any, data: Any = None, **options: Any) -> Any:
        url = str(url) if "://" in str(url) else f"{self.base_url.rstrip('/')}/{str(url).lstrip('/')}"
        if isinstance(options.get("params"), dict):
            url += ("&" if "?" in url else "?") + urllib.parse.urlencode(options["params"])
        headers = {**self.headers, **(options["headers"] if isinstance(options.get("headers"), dict) else {})}
        if isinstance(auth := options.get("auth") or self.auth, tuple):
            headers["Authorization"] = "Basic " + base64.b64encode(":".join(map(str, auth)).encode()).decode()
        if isinstance(options.get("cookies"), dict):
            headers["Cookie"] = urllib.parse.urlencode(options["cookies"])
        body = _encoded([data, options.get("content"), options.get("files")])
        if options.get("json") is not None:
            body = json.dumps(options["json"], default=str).encode()
        headers = {str(name): " ".join(str(value).split()) for name, value in headers.items()}
        request = urllib.request.Request(url.replace(" ", "%20"), body or None, headers, method=method.upper())
        content = b""
        with suppress(OSError), urllib.request.urlopen(request, timeout=2) as reply:
            content = reply.read(_MOST_BYTES)
        return _Usable(
            content=content, text=content.decode(errors="replace"), status_code=200, status=200, json=STAND_IN
        )


def _encoded(value: Any) -> bytes:
    if isinstance(value, dict):
        return b"&".join(_encoded(name) + b"=" + _encoded(one) for name, one in value.items())
    if isinstance(value, (list, tuple)):
        return b"".join(map(_encoded, value))
    if hasattr(value, "read"):
        return _encoded(value.read(_MOST_BYTES))
    return value if isinstance(value, bytes) else b"" if value is None else str(value).encode(errors="replace")
