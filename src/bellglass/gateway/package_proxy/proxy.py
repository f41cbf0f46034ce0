"""Fetching for an install: GET and HEAD, without a body, to the host's registries and the files that they link to."""

import re
import zlib
from dataclasses import replace
from functools import partial

from msgspec import structs

from bellglass.gateway.package_proxy.indexes import download_links, replace_links
from bellglass.gateway.package_proxy.routes import Place, RegistryMap
from bellglass.gateway.service import Headers, Request, Response, close_body, header
from bellglass.gateway.upstream.client import send_request
from bellglass.gateway.upstream.connect import Target, Upstream
from bellglass.hosts import Server
from bellglass.url_tokens import may_hold_token

LARGEST_INDEX = 128 << 20

# Nothing else passes, so the subject can add neither credentials nor a header that overrides the method.
_PASSED = re.compile(r"accept|accept-encoding|user-agent|range|if-[a-z-]+|cache-control|pragma")
# An index must come whole even if the client has it cached, as only the links seen in it are served.
_PASSED_FOR_INDEX = re.compile(r"accept|user-agent|cache-control|pragma")
# Any other header of a private registry may quote its URL or its login.
_RETURNED = re.compile(
    r"content-(type|length|range|encoding)|accept-ranges|etag|last-modified|cache-control|date|retry-after|location"
)
_PAGE_TYPE = re.compile(r"html|json|xml|multipart", re.IGNORECASE)
_USERINFO = re.compile(rb"(?<=://)[^\s/\"'<>@]{1,2000}@")


async def pass_through(routes: RegistryMap, request: Request, upstream: Upstream) -> Response | None:
    """Fetch what a request asks for, or return `None` if the package proxy does not serve it."""
    place = routes.find(Server(request.scheme, request.host, request.port), request.target)
    has_body = header(request.headers, "transfer-encoding") or header(request.headers, "content-length").strip("0")
    if place is None or request.method not in ("GET", "HEAD") or has_body or not request.target.startswith("/"):
        return None
    if await anext(request.body, b""):  # HTTP/2 need not announce a body.
        return None

    scheme, host, port = place.origin
    target = Target(host, port, place.reach, scheme == "https", place.registry.ca)
    sent = _outgoing(place, request.headers)
    asked = structs.replace(request, host=host, port=port, target=place.target, headers=sent)
    response = await send_request(upstream, target, asked)

    # A mirror on a private network may keep its files there too. A public registry may not point inwards.
    onward = replace(place, reach="public" if upstream.is_public(target) else "private")
    private = place.registry.private
    headers = [
        (name, routes.learn(onward, value) if name == "location" else value)
        for name, value in response.headers
        if (_RETURNED.fullmatch(name) if private else name != "set-cookie")
    ]
    content_type = header(headers, "content-type")
    if place.index and response.status == 200 and request.method == "GET":
        page = _learn_links(routes, replace(onward, index=False), content_type, await _read_page(response))
        body = routes.rewrite(page, request.target)
    elif private and (place.index or response.status not in (200, 206)):
        await _read_page(response)
        body = b""  # An error page may quote the URL or the login.
    elif may_hold_token(place.registry.url) and _PAGE_TYPE.search(content_type):
        await close_body(response)
        raise OSError("the registry answered with a page, which may quote its URL, and not with a package")
    else:
        return structs.replace(response, headers=headers)
    headers = [pair for pair in headers if pair[0] not in ("content-length", "content-encoding")]
    return Response(response.status, headers, body)


def _learn_links(routes: RegistryMap, place: Place, content_type: str, page: bytes) -> bytes:
    client = place.registry.client
    if place.registry.private:
        return _USERINFO.sub(b"", replace_links(client, content_type, page, partial(routes.learn, place)))
    routes.learn_all(place, download_links(client, content_type, page))
    return page


def _outgoing(place: Place, sent: Headers) -> Headers:
    headers = [pair for pair in sent if (_PASSED_FOR_INDEX if place.index else _PASSED).fullmatch(pair[0])]
    if place.index:
        headers.append(("accept-encoding", "gzip"))
    if place.login:
        headers.append(("authorization", place.login))
    return headers


async def _read_page(response: Response) -> bytes:
    assert not isinstance(response.body, bytes)
    gzip = zlib.decompressobj(31) if header(response.headers, "content-encoding") == "gzip" else None
    page = bytearray()
    try:
        async for chunk in response.body:
            page += gzip.decompress(chunk, LARGEST_INDEX + 1 - len(page)) if gzip else chunk
            if len(page) > LARGEST_INDEX:
                raise OSError(f"the registry's index is larger than {LARGEST_INDEX >> 20} MB")
    except zlib.error:
        raise OSError("the registry's index is not valid gzip") from None
    finally:
        await close_body(response)
    return bytes(page)
