"""A real provider. The key is added here, outside the sandbox, and taken out of whatever comes back."""

import re
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from bellglass.errors import BellglassError
from bellglass.gateway.model_service.source import Admitted, Refusal
from bellglass.gateway.service import Forward, Request, Response, chunks_of, close_body, header
from bellglass.hosts import server_of
from bellglass.models.dialect import Dialect
from bellglass.models.providers import Endpoint, Outgoing
from bellglass.models.redaction import SHORTEST_KEY, Redactor
from bellglass.url_tokens import likely_tokens

_RETURNED_HEADERS = {"content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"}
_SECRET_HEADER = re.compile("key|token|auth|secret|cookie")


class Broker:
    def __init__(self, dialect: Dialect, endpoint: Endpoint) -> None:
        server = server_of(endpoint.url)
        if not server or (url := urlsplit(endpoint.url)).username or url.password or url.query:
            # The URL is not repeated: it may hold a key.
            raise BellglassError(
                f"`{endpoint.named_by}` is not an http or https URL without credentials or a query",
                "Write it as `https://HOST/PATH`, and put the key in the environment",
            )
        self._dialect, self._server, self._endpoint = dialect, server, endpoint
        self._authority, self._path = url.netloc, url.path.rstrip("/")
        # Some gateways take a token in the path, which their error pages quote. A model's own words are left alone.
        # So is a key as short as a word, like Ollama's `ollama` and vLLM's `EMPTY`.
        given = [(name, value.rpartition(" ")[2]) for name, value in endpoint.headers]
        secrets = [endpoint.key, *endpoint.other_secrets.values()]
        secrets += (value for name, value in given if _SECRET_HEADER.search(name))
        long = [secret for secret in secrets if len(secret) >= SHORTEST_KEY]
        in_url = self._path.removesuffix("/v1"), *likely_tokens(endpoint.url)
        words = [*secrets, *(value for _, value in given if len(value) >= SHORTEST_KEY)]
        self._redactor = Redactor(*long)
        self._error_redactor = Redactor(*long, *in_url, words=words)

    async def answer(self, request: Admitted, forward: Forward) -> Response:
        target, headers, body = self._outgoing(request)
        try:
            response = await forward(Request("POST", *self._server, target, [*headers.items()], chunks_of(body)))
        except OSError as error:
            cause = self._redactor.clean_text(str(error))
            raise Refusal("upstream", f"{self._authority} could not be reached: {cause}", 502) from None
        if self._endpoint.advice and response.status in (401, 403):
            await close_body(response)
            raise Refusal("upstream", f"{self._authority} answered {response.status}, and {self._endpoint.advice}")
        if any(name == "content-encoding" and value != "identity" for name, value in response.headers):
            await close_body(response)
            raise Refusal("upstream", "the provider compressed its answer, which could hide the key", 502)
        # With no `location`, a redirect leads nowhere.
        redactor = self._redactor if response.status == 200 else self._error_redactor
        kept = [(n, redactor.clean_text(value)) for n, value in response.headers if n in _RETURNED_HEADERS]
        chunks = chunks_of(response.body)
        if self._endpoint.read_stream and "amazon.eventstream" in header(response.headers, "content-type"):
            chunks = self._endpoint.read_stream(chunks)
            kept = [*(dict(kept) | {"content-type": "text/event-stream"}).items()]
        return Response(response.status, kept, _redacted(response, chunks, redactor), response.outcome)

    def departures(self) -> list[str]:
        return []

    def _outgoing(self, request: Admitted) -> Outgoing:
        endpoint, dialect = self._endpoint, self._dialect
        asked = Outgoing(request.target, dict(request.headers), dialect.adapt(self._server.host, request.body))
        if endpoint.rewrite is None:
            target, headers, body = asked._replace(target=dialect.below(self._path, asked.target))
        elif rewritten := endpoint.rewrite(asked):
            target, headers, body = rewritten._replace(target=self._path + rewritten.target)
        else:
            raise Refusal("path", "this provider is not asked to count tokens", 404)
        if endpoint.sign:
            headers |= endpoint.sign(f"{self._server.scheme}://{self._server.authority}{target}", body)
        elif endpoint.key:
            name, prefix = endpoint.key_header or dialect.key_header
            headers[name] = prefix + endpoint.key
        for name, value in endpoint.headers:
            headers[name] = f"{headers[name]},{value}" if name == "anthropic-beta" and name in headers else value
        headers |= {"host": self._authority, "content-type": "application/json", "content-length": str(len(body))}
        return Outgoing(target, headers | {"accept-encoding": "identity"}, body)


async def _redacted(response: Response, chunks: AsyncIterator[bytes], redactor: Redactor) -> AsyncIterator[bytes]:
    held = b""
    try:
        async for chunk in chunks:
            ready, held = redactor.clean_chunk(held + chunk)
            if ready:
                yield ready
        if held:
            yield held
    finally:
        await close_body(response)
