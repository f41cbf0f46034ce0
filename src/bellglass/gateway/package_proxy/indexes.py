"""Finding where a registry's index says that its packages are downloaded from.

Only the fields that the registry itself writes are read. A description or a home page is the publisher's to write,
and must not make the publisher's host reachable.
"""

import html
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urljoin

import msgspec

_ANCHOR = re.compile(rb"""(<a\s[^<>]{0,2000}?\bhref\s*=\s*["']?)([^\s"'<>]+)""", re.IGNORECASE)
_BASE = re.compile(rb"""<base\s[^<>]{0,2000}?\bhref\s*=\s*["']?([^\s"'<>]+)[^<>]*>""", re.IGNORECASE)


class _File(msgspec.Struct):
    url: str = ""


class _Distribution(msgspec.Struct):
    tarball: str = ""


class _Version(msgspec.Struct):
    dist: _Distribution = msgspec.field(default_factory=_Distribution)


class _SimplePage(msgspec.Struct):
    files: list[_File] = []


class _Packument(msgspec.Struct):
    versions: dict[str, _Version] = {}


def download_links(client: str, content_type: str, page: bytes) -> Iterator[str]:
    """Yield the links of a PEP 503 or PEP 691 project page, or of an npm packument."""
    try:
        if client == "npm":
            yield from (each.dist.tarball for each in msgspec.json.decode(page, type=_Packument).versions.values())
        elif "json" in content_type:
            yield from (each.url for each in msgspec.json.decode(page, type=_SimplePage).files)
        else:
            yield from (_text(link) for _, link in _ANCHOR.findall(page))
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return


def replace_links(client: str, content_type: str, page: bytes, change: Callable[[str], str]) -> bytes:
    """Return a page with other links in place of those that `download_links` yields."""
    try:
        if client != "npm" and "json" not in content_type:
            return _replace_anchors(page, change)
        document: Any = msgspec.json.decode(page)
        if client == "npm":
            holders, key = [version.get("dist", {}) for version in document.get("versions", {}).values()], "tarball"
        else:
            holders, key = document.get("files", []), "url"
        for holder in holders:
            if key in holder:
                holder[key] = change(holder[key])
        return msgspec.json.encode(document)
    except (msgspec.MsgspecError, ValueError, RecursionError, AttributeError, TypeError):
        raise OSError("the registry's index is malformed") from None


def _replace_anchors(page: bytes, change: Callable[[str], str]) -> bytes:
    base = _text(found[1]) if (found := _BASE.search(page)) else ""

    def changed(anchor: re.Match[bytes]) -> bytes:
        return anchor[1] + html.escape(change(urljoin(base, _text(anchor[2])))).encode()

    return _ANCHOR.sub(changed, _BASE.sub(b"", page))


def _text(link: bytes) -> str:
    return html.unescape(link.decode(errors="replace"))
