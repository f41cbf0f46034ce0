"""One HTTP request of any version: who answers it, and how it is recorded."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

from msgspec.structs import replace

from bellglass import hosts
from bellglass.gateway.journal import Download, Payload, Unrecordable
from bellglass.gateway.protocols.flow import Flow, failure
from bellglass.gateway.protocols.sinkhole import sinkhole_response
from bellglass.gateway.routing import REFUSE
from bellglass.gateway.service import Headers, Request, Response, chunks_of, close_body, header
from bellglass.gateway.upstream.client import HOP_BY_HOP, send_request
from bellglass.gateway.upstream.connect import Target
from bellglass.record.event import Outcome
from bellglass.record.forcing import STAND_IN


class BrokenBody(ConnectionError):
    """The subject's request ended before its body did."""


def refusal(status: int, reason: str, outcome: Outcome = "denied") -> Response:
    body = f"Bellglass: {reason}\n".encode(errors="replace")
    return Response(status, [("content-type", "text/plain")], body, outcome, {"reason": reason})


class _Body(AsyncIterator[bytes]):
    """A request's body, recorded as it is read. Unlike a generator, it survives a reader that is cancelled."""

    def __init__(self, read: Callable[[], Awaitable[bytes]], payload: Payload) -> None:
        self._read, self._payload = read, payload
        self.complete = False

    async def __anext__(self) -> bytes:
        if not self.complete and (data := await self._read()):
            self._payload.add(data)
            return data
        self.complete = True
        raise StopAsyncIteration


class Exchange:
    """Inside `async with`, send the head of `answer` and then `response_chunks`. Leaving it records the request."""

    def __init__(
        self, flow: Flow, version: str, method: str, target: str, sent: Headers, read: Callable[[], Awaitable[bytes]]
    ) -> None:
        self._flow, self._version = flow, version
        self._sent, self._received = Payload(flow.journal), Payload(flow.journal)
        self._body = _Body(read, self._sent)
        self._response: Response | None = None
        self._download: Download | None = None
        self._error = ""
        self.trailers: Headers = []
        # Lower case would spoil a secret that was sent as a header's name.
        self._spellings = [name for name, _ in sent if name not in (name.lower(), name.title())]
        headers = [(name.lower(), value) for name, value in sent]

        scheme = "https" if flow.tls else "http"
        claimed = [value for name, value in headers if name == "host"]
        if absolute := hosts.split_url(target):
            claimed, path = [absolute[1], *claimed], "/" + absolute[2].removeprefix("/")
        else:
            claimed, path = ([target, *claimed], "") if method == "CONNECT" else (claimed, target)
        self._route = flow.route_for(*(hosts.split(name).host or "?" for name in claimed))
        self._request = Request(method, scheme, flow.host, flow.port, path, headers, self._body)

        # Only the sinkhole and a refusal show a claimed host, and only one that cannot disguise the URL.
        host, port = flow.host, flow.port
        shown = claimed and hosts.is_authority(claimed[0]) and STAND_IN not in claimed[0].lower()
        if shown and self._route.kind in ("sinkhole", "refuse"):
            host, claimed_port = hosts.split(claimed[0])
            port = claimed_port or port if absolute or method == "CONNECT" else port
        self._url = hosts.Server(scheme, host, port).url + "/" + path.removeprefix("/")
        self._misnamed = hosts.canonical(host) != hosts.canonical(flow.host)
        self._target = target if absolute else ""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._response:
                await close_body(self._response)
            if not self._flow.journal.stopped:
                await self._drain()
        finally:
            self._record()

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
            await self._drain()  # A client that is answered early may never send the rest.
            tunnel = (self._request.method, response.status) == ("CONNECT", 200)
            if not (tunnel or response.status in (101, 204, 304) or header(headers, "content-length")):
                headers = [*headers, ("content-length", str(len(response.body)))]
        self._response = replace(response, headers=headers)
        return self._response

    async def _ask(self) -> Response:
        flow, request = self._flow, self._request
        if flow.journal.stopped:
            raise Unrecordable
        if self._route.service:
            return await self._route.service.answer(request, self._forward_for_service)
        if self._route.kind == "registry":
            from bellglass.gateway.package_proxy.proxy import pass_through

            routes = flow.router.registries
            if routes and (response := await pass_through(routes, request, flow.upstream)):
                self._download = Download()
                flow.leave_answers_out()
                return response
            self._route = flow.router.by_policy(flow.host)
            if self._route.kind != "forward":
                self._route = REFUSE
                return refusal(403, "an install may only GET or HEAD a registry's packages, and without a body")
        if self._route.contained:
            if self._url.partition("?")[0] in flow.router.unanswered:
                await self._drain()
                await asyncio.Event().wait()  # until the step's end gives up on it
            return sinkhole_response(request)
        if self._route.kind == "refuse":
            if flow.route.kind == "refuse":
                return refusal(403, f"the policy refuses {flow.host}")
            return refusal(403, f"the connection is to {flow.host}, but its SNI or Host names another host")
        if request.method == "CONNECT":
            self._route = REFUSE
            return refusal(403, "a tunnel would hide the real host")
        if flow.problem:
            raise flow.problem
        return await send_request(flow.upstream, flow.target, request)

    async def _forward_for_service(self, request: Request) -> Response:
        target = Target(request.host, request.port, "machine", request.scheme == "https")
        return await send_request(self._flow.upstream, target, request)

    async def response_chunks(self) -> AsyncIterator[bytes]:
        """Yield the response's body. Raises `OSError` if the real host breaks it off."""
        assert self._response
        body = self._response.body
        silent = self._request.method == "HEAD" or self._response.status in (204, 304)
        async for chunk in chunks_of(body):
            if chunk and not silent:
                (self._download or self._received).add(chunk)
                yield chunk
        if self._download:
            self._download.whole = not silent

    async def _drain(self) -> None:
        with suppress(BrokenBody):
            async for _ in self._body:
                pass

    def _record(self) -> None:
        journal, response, url = self._flow.journal, self._response, self._url
        detail: dict[str, Any] = {"method": self._request.method, "version": self._version, "bytes": self._sent.size}
        if response:
            detail |= {"status": response.status, **response.detail}
        if not self._body.complete:
            detail["incomplete"] = True
        if self._misnamed:
            detail["peer"] = self._flow.host
        if journal.keep_content:
            detail["headers"] = self._request.headers + self.trailers
            if self._spellings:
                detail["header_names"] = self._spellings
            if self._target:
                detail["target"] = self._target
            if response:
                detail |= {"response_headers": response.headers, "response": self._received.extents()}
            if self._download:
                detail |= self._download.detail()
        else:
            url = url.partition("?")[0]
        outcome = response.outcome if response else "unknown"
        journal.write(
            *(self._flow.number, self._sent.time, "request", url),
            self._route.outcome if self._route.kind in ("sinkhole", "refuse") else outcome,
            flags=self._route.flags,
            contained=self._route.contained,
            error=self._error,
            payload=self._sent.extents(),
            detail=detail,
        )
