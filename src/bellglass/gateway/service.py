"""HTTP messages of any version, and services: hosts that the gateway answers for itself, such as the model broker."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from bellglass.record.event import Outcome

if TYPE_CHECKING:
    from bellglass.gateway.stream import Stream

Headers = list[tuple[str, str]]
"""Names are in lower case."""


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key == name), "")


def wants_websocket(headers: Headers) -> bool:
    return header(headers, "upgrade").lower() == "websocket"


def decode_headers(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode(errors="surrogateescape"), value.decode(errors="surrogateescape")) for name, value in pairs]


def encode_headers(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape")) for name, value in headers]


class Request(Struct, frozen=True):
    """An HTTP request in any version. The gateway records it as the subject sent it."""

    method: str
    scheme: str
    host: str
    port: int
    target: str
    headers: Headers
    body: AsyncIterator[bytes]


class Response(Struct, frozen=True):
    """An answer, streamed to the subject as it comes, and how to record the request that it answers."""

    status: int
    headers: Headers
    body: bytes | AsyncIterator[bytes]
    outcome: Outcome = "succeeded"
    detail: dict[str, Any] = {}
    tunnel: "Stream | None" = None
    """With status 101: the connection to the real host, which now speaks WebSocket."""


async def chunks_of(body: bytes | AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    if isinstance(body, bytes):
        yield body
    else:
        async for chunk in body:
            yield chunk


async def close_body(response: Response) -> None:
    """Release what a streamed body holds, whether or not it was read to its end."""
    if close := getattr(response.body, "aclose", None):
        await close()


Forward = Callable[[Request], Awaitable[Response]]
"""Sends a request out to a host that the user named. What it sends is not recorded, so it may carry a real key.

`Host` is set from the request, and a body without `content-length` is chunked. Raises `OSError` if no answer comes.
"""


class Service(Protocol):
    flag: str
    """Marks the events of this service's traffic: `model` or `allowed`."""

    def serves(self, host: str) -> bool: ...

    async def answer(self, request: Request, forward: Forward) -> Response: ...
