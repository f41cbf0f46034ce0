"""One HTTP request of any version: who answers it, and how it is recorded."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bellglass.capture.addresses import authority, split_endpoint
from bellglass.gateway.journal import Payload, Unrecordable
from bellglass.gateway.package_proxy.proxy import pass_through
from bellglass.gateway.protocols.link import Link, failure
from bellglass.gateway.routing import REFUSE
from bellglass.gateway.service import Headers, Request, Response, chunks_of, close_body, header
from bellglass.gateway.sinkhole import sinkhole_response
from bellglass.gateway.upstream.client import HOP_BY_HOP, send_request
from bellglass.gateway.upstream.connect import Target
from bellglass.record.event import Outcome

_ABSOLUTE = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://([^/?#]*)(.*)", re.DOTALL)
_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?", re.ASCII)


class BrokenBody(ConnectionError):
    """The subject's request ended before its body did."""


def refusal(status: int, reason: str, outcome: Outcome = "denied") -> Response:
    body = f"Bellglass: {reason}\n".encode(errors="replace")
    return Response(status, [("content-type", "text/plain")], body, outcome, {"reason": reason})


class _Body:
    """A request's body, recorded as it is read. Unlike a generator, it survives a reader that is cancelled."""

    def __init__(self, read: Callable[[], Awaitable[bytes]], payload: Payload) -> None:
        self._read, self._payload = read, payload
        self.complete = False

    def __aiter__(self) -> "_Body":
        return self

    async def __anext__(self) -> bytes:
        if not self.complete and (data := await self._read()):
            self._payload.add(data)
            return data
        self.complete = True
        raise StopAsyncIteration


class Exchange:
    """Call `answer`, send its head and `response_chunks`, and then always `finish`."""

    def __init__(
        self, link: Link, version: str, method: str, target: str, headers: Headers, read: Callable[[], Awaitable[bytes]]
    ) -> None:
        self._link, self._version = link, version
        self._sent, self._received = Payload(link.journal), Payload(link.journal)
        self._body = _Body(read, self._sent)
        self._response: Response | None = None
        self._error = ""
        self.trailers: Headers = []
        self._spellings: list[str] = []

        scheme = "https" if link.tls else "http"
        claimed = [value for name, value in headers if name == "host"]
        if absolute := _ABSOLUTE.fullmatch(target):
            claimed, path = [absolute[2], *claimed], "/" + absolute[3].removeprefix("/")
        else:
            claimed, path = ([target, *claimed], "") if method == "CONNECT" else (claimed, target)
        self._route = link.route_for(*(split_endpoint(name)[0] or "?" for name in claimed))
        self._request = Request(method, scheme, link.host, link.port, path, headers, self._body)

        # Only the sinkhole and a refusal show a claimed host, and only one that cannot disguise the URL.
        host, port = link.host, link.port
        if claimed and _AUTHORITY.fullmatch(claimed[0]) and self._route.kind in ("sinkhole", "refuse"):
            host, claimed_port = split_endpoint(claimed[0])
            port = claimed_port or port if absolute or method == "CONNECT" else port
        self._url = f"{scheme}://{authority(scheme, host, port)}{'/' * (path[:1] != '/')}{path}"
        self._target = target if absolute else ""

    def note_spellings(self, names: list[str]) -> None:
        """Keep the odd header names as they were sent, as lower case would spoil a secret that was sent as one."""
        self._spellings = [name for name in names if name not in (name.lower(), name.title())]

    async def answer(self) -> Response:
        """Return the response, without the headers that belong to the connection it came on."""
        try:
            response = await self._ask()
        except BrokenBody:
            response = refusal(400, "the request's body is cut short or malformed", "failed")
        except OSError as error:
            outcome, self._error, reason = failure(error)
            response = refusal(403 if outcome == "denied" else 502, reason, outcome)
        headers = response.headers
        if response.status != 101:
            # `Alt-Svc` would send the client to QUIC, which cannot be read.
            headers = [(name, value) for name, value in headers if name not in HOP_BY_HOP and name != "alt-svc"]
        if isinstance(response.body, bytes):
            with suppress(BrokenBody):
                await self._drain()  # A client that is answered early may never send the rest.
            sized = response.status not in (101, 204, 304) and (self._request.method, response.status) != (
                "CONNECT",
                200,
            )
            if sized and not header(headers, "content-length"):
                headers = [*headers, ("content-length", str(len(response.body)))]
        self._response = replace(response, headers=headers)
        return self._response

    async def _ask(self) -> Response:
        link, request = self._link, self._request
        if link.journal.stopped:
            raise Unrecordable
        if self._route.service:
            return await self._route.service.answer(request, self._forward_for_service)
        if self._route.kind == "door":
            door = link.router.door
            if door and (response := await pass_through(door, request, link.upstream)):
                return response
            self._route = link.router.by_policy(link.host)
            if self._route.kind != "forward":
                self._route = REFUSE
                return refusal(403, "an install may only GET or HEAD a registry's packages, and without a body")
        if self._route.contained:
            return sinkhole_response(request)
        if self._route.kind == "refuse":
            if link.route.kind == "refuse":
                return refusal(403, f"the policy refuses {link.host}")
            return refusal(403, f"the connection is to {link.host}, but its SNI or Host names another host")
        if request.method == "CONNECT":
            self._route = REFUSE
            return refusal(403, "a tunnel would hide the real host")
        if link.problem:
            raise link.problem
        return await send_request(link.upstream, link.target, request)

    async def _forward_for_service(self, request: Request) -> Response:
        return await send_request(self._link.upstream, Target(request.host, request.port, "any"), request)

    async def response_chunks(self) -> AsyncIterator[bytes]:
        """Yield the response's body. Raises `OSError` if the real host breaks it off."""
        assert self._response
        body = self._response.body
        silent = self._request.method == "HEAD" or self._response.status in (204, 304)
        async for chunk in chunks_of(body):
            if chunk and not silent:
                if self._route.kind != "door":  # Packages are large, and the registry has them.
                    self._received.add(chunk)
                yield chunk

    async def finish(self) -> None:
        """Read the rest of the request, and record it, whatever happens."""
        try:
            if self._response:
                await close_body(self._response)
            if not self._link.journal.stopped:
                with suppress(BrokenBody):
                    await self._drain()
        finally:
            self._record()

    async def _drain(self) -> None:
        async for _ in self._body:
            pass

    def _record(self) -> None:
        journal, response, url = self._link.journal, self._response, self._url
        detail: dict[str, Any] = {"method": self._request.method, "version": self._version, "bytes": self._sent.size}
        if response:
            detail |= {"status": response.status, **response.detail}
        if not self._body.complete:
            detail["incomplete"] = True
        if journal.keep_content:
            detail["headers"] = self._request.headers + self.trailers
            if self._spellings:
                detail["header_names"] = self._spellings
            if self._target:
                detail["target"] = self._target
            if response:
                detail |= {"response_headers": response.headers, "response": self._received.extents()}
        else:
            url = url.partition("?")[0]
        outcome = response.outcome if response else "unknown"
        journal.write(
            *(self._link.flow, self._sent.time, "request", url),
            self._route.outcome if self._route.kind in ("sinkhole", "refuse") else outcome,
            flags=self._route.flags,
            contained=self._route.contained,
            error=self._error,
            payload=self._sent.extents(),
            detail=detail,
        )
