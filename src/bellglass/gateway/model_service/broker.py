"""A real provider. The key is added here, outside the sandbox, and taken out of whatever comes back."""

from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from bellglass.errors import BellglassError
from bellglass.gateway.model_service.source import Admitted, Refusal
from bellglass.gateway.service import Forward, Request, Response, chunks_of, close_body
from bellglass.hosts import server_of
from bellglass.models.dialect import Dialect
from bellglass.models.providers import Endpoint
from bellglass.models.redaction import SHORTEST_KEY, Redactor
from bellglass.url_tokens import likely_tokens

_RETURNED_HEADERS = {"content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"}


class Broker:
    def __init__(self, dialect: Dialect, endpoint: Endpoint) -> None:
        server = server_of(endpoint.url)
        if not server or (url := urlsplit(endpoint.url)).username or url.password or url.query:
            # The URL is not repeated: it may hold a key.
            raise BellglassError(
                f"`{endpoint.named_by}` is not an http or https URL without credentials or a query",
                "Write it as `https://HOST/PATH`, and put the key in the environment",
            )
        self._dialect, self._server = dialect, server
        self._authority, self._path = url.netloc, url.path.rstrip("/")
        self._key, self._advice = endpoint.key, endpoint.advice
        # Some gateways take a token in the path, which their error pages quote. A model's own words are left alone.
        # So is a key as short as a word, like Ollama's `ollama` and vLLM's `EMPTY`.
        keys = [endpoint.key] if len(endpoint.key) >= SHORTEST_KEY else []
        in_url = self._path.removesuffix("/v1"), *likely_tokens(endpoint.url)
        self._redactor = Redactor(*keys)
        self._error_redactor = Redactor(*keys, *in_url, words=[endpoint.key])

    async def answer(self, request: Admitted, forward: Forward) -> Response:
        body = self._dialect.adapt(self._server.host, request.body)
        headers = [
            *request.headers,
            ("host", self._authority),
            *self._dialect.authorization(self._key).items(),
            ("content-type", "application/json"),
            ("content-length", str(len(body))),
            ("accept-encoding", "identity"),
        ]
        target = self._dialect.below(self._path, request.target)
        try:
            response = await forward(Request("POST", *self._server, target, headers, chunks_of(body)))
        except OSError as error:
            cause = self._redactor.clean_text(str(error))
            raise Refusal("upstream", f"{self._authority} could not be reached: {cause}", 502) from None
        if self._advice and response.status in (401, 403):
            await close_body(response)
            raise Refusal("upstream", f"{self._authority} answered {response.status}, and {self._advice}")
        if any(name == "content-encoding" and value != "identity" for name, value in response.headers):
            await close_body(response)
            raise Refusal("upstream", "the provider compressed its answer, which could hide the key", 502)
        # With no `location`, a redirect leads nowhere.
        redactor = self._redactor if response.status == 200 else self._error_redactor
        kept = [(n, redactor.clean_text(value)) for n, value in response.headers if n in _RETURNED_HEADERS]
        return Response(response.status, kept, _redacted(response, redactor), response.outcome)

    def departures(self) -> list[str]:
        return []


async def _redacted(response: Response, redactor: Redactor) -> AsyncIterator[bytes]:
    held = b""
    try:
        async for chunk in chunks_of(response.body):
            ready, held = redactor.clean_chunk(held + chunk)
            if ready:
                yield ready
        if held:
            yield held
    finally:
        await close_body(response)
