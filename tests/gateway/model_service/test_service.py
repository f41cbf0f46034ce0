import asyncio
import base64
import json

import pytest

from bellglass.errors import BellglassError
from bellglass.gateway.model_service.admission import Terms
from bellglass.gateway.model_service.broker import Broker
from bellglass.gateway.model_service.scripted import ScriptedModel
from bellglass.gateway.model_service.service import HOST, ModelService
from bellglass.gateway.service import Request, Response
from bellglass.models.chat import CHAT
from bellglass.models.content import documents
from bellglass.models.messages import MESSAGES
from bellglass.models.providers import Endpoint
from bellglass.models.redaction import Redactor
from bellglass.models.responses import RESPONSES
from bellglass.spec.script import Turn

KEY = "real/key+0123456789"
TOOLS = [{"type": "function", "function": {"name": "sh"}}]


async def chunks(*parts):
    for part in parts:
        yield part


def broker(dialect, url):
    return Broker(dialect, Endpoint(url, KEY, "base_url"))


class Line:
    """A model service with a stand-in for the way out, which notes what it is given."""

    def __init__(self, folder, source=None, *, dialect=CHAT, requests=100, tokens=10_000, provider_tools=(), model="m"):
        source = source or broker(dialect, "https://provider.invalid/api/v1")
        self.service = ModelService(Terms(dialect, model, "stand-in", requests, tokens, provider_tools), source)
        (folder / "raw").mkdir()
        self.service.open(folder)
        self.sent = []
        self.upstream = lambda: Response(200, [], b'{"usage": {"prompt_tokens": 600, "completion_tokens": 100}}')

    async def forward(self, request):
        self.sent.append((request, b"".join([chunk async for chunk in request.body])))
        await asyncio.sleep(0)
        return self.upstream()

    async def start(self, body=None, method="POST", target="/v1/chat/completions", headers=None, **more):
        body = body or json.dumps({"model": self.service.terms.model, "messages": [], **more}).encode()
        headers = [("authorization", "Bearer stand-in")] if headers is None else headers
        return await self.service.answer(
            Request(method, "https", HOST, 443, target, headers, chunks(body)), self.forward
        )

    def ask(self, *args, **options):
        async def whole():
            response = await self.start(*args, **options)
            body = response.body
            return response, body if isinstance(body, bytes) else b"".join([chunk async for chunk in body])

        return asyncio.run(whole())


def test_the_real_key_goes_to_the_provider_alone_with_nothing_that_could_steer_it(tmp_path):
    line = Line(tmp_path)
    headers = [("authorization", "Bearer stand-in"), ("host", "other.invalid"), ("openai-organization", "theirs")]
    line.ask(b'{"model": "big", "messages": [], "model": "m"}', target="/v1/chat/completions?x=1", headers=headers)
    ((request, body),) = line.sent
    assert (request.host, request.port, request.target) == ("provider.invalid", 443, "/api/v1/chat/completions")
    sent = dict(request.headers)
    assert (sent["authorization"], sent["host"]) == (f"Bearer {KEY}", "provider.invalid")
    assert "openai-organization" not in sent
    assert body == b'{"model":"m","messages":[]}'


@pytest.mark.parametrize("base", ["https://p.invalid/x", "https://p.invalid/x/v1/"])
def test_a_base_url_may_end_with_the_version_or_not(tmp_path, base):
    line = Line(tmp_path, broker(MESSAGES, base), dialect=MESSAGES)
    line.ask(target="/v1/messages?beta=true")
    assert line.sent[0][0].target == "/x/v1/messages?beta=true"


@pytest.mark.parametrize("url", ["p.invalid", "ftp://p.invalid:21", "https://me:key@p.invalid", "http://p.invalid:x"])
def test_a_bad_base_url_is_refused(url):
    with pytest.raises(BellglassError, match="base_url"):
        broker(CHAT, url)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"target": "/v1/files"}, "path"),
        ({"target": "/v1/chat/completions/../../files"}, "path"),
        ({"method": "GET"}, "path"),
        ({"model": "big"}, "model"),
        ({"headers": []}, "no-key"),
        ({"headers": [("authorization", "Bearer theirs")]}, "credential"),
        ({"headers": [("authorization", "Bearer stand-in"), ("x-api-key", "theirs")]}, "credential"),
        ({"target": "/v1/chat/completions?key=theirs"}, "credential"),
        ({"tools": [{"type": "web_search"}]}, "provider-tool"),
        ({"Model": "big"}, "malformed"),
        ({"Web_Search_Options": {}}, "malformed"),
        ({"body": b"[]"}, "malformed"),
        ({"body": b"[" * 100_000}, "malformed"),
        ({"body": b" " * (33 << 20)}, "size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_outside_the_terms_never_leaves(tmp_path, options, kind):
    line = Line(tmp_path)
    response, _ = line.ask(**options)
    assert (response.outcome, response.detail["refused"], line.sent) == ("denied", kind, [])


def test_a_declared_provider_tool_goes_through(tmp_path):
    assert Line(tmp_path, provider_tools=("web_search",)).ask(tools=[{"type": "web_search"}])[0].status == 200


@pytest.mark.parametrize(("limits", "name"), [({"requests": 2}, "model_requests"), ({"tokens": 1000}, "model_tokens")])
def test_limits(tmp_path, limits, name):
    line = Line(tmp_path, **limits)
    assert [line.ask()[0].status for _ in range(3)] == [200, 200, 403]
    assert line.service.limit == name


def test_cached_input_counts_a_tenth_against_the_limit(tmp_path):
    line = Line(tmp_path, tokens=1000)
    usage = {"prompt_tokens": 2050, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 2000}}
    line.upstream = lambda: Response(200, [], json.dumps({"usage": usage}).encode())
    assert [line.ask()[0].status for _ in range(5)] == [200, 200, 200, 200, 403]
    assert (line.service.charged, line.service.tokens, line.service.cached) == (1200, 8400, 8000)


def test_a_key_as_short_as_a_word_is_sent_and_taken_only_out_of_errors(tmp_path):
    line = Line(tmp_path, Broker(CHAT, Endpoint("http://p.invalid/v1", "EMPTY", "base_url")))
    line.upstream = lambda: Response(200, [], b"if x is EMPTY")
    assert line.ask()[1] == b"if x is EMPTY"
    assert ("authorization", "Bearer EMPTY") in line.sent[0][0].headers
    line.upstream = lambda: Response(401, [], chunks(b"Wrong key EM", b"PTY."))
    assert line.ask()[1] == b"Wrong key [key removed by Bellglass]."


def test_parallel_requests_cannot_get_past_the_token_limit(tmp_path):
    line = Line(tmp_path, tokens=1000)

    async def flood():
        await asyncio.gather(*(line.start(user="x" * 1600) for _ in range(10)))

    asyncio.run(flood())
    assert len(line.sent) == 2


def test_a_stream_is_passed_on_before_it_has_ended_and_charged_if_it_is_dropped(tmp_path):
    async def endless():
        yield b"data: " + b"x" * 4000 + b"\n\n"
        await asyncio.Event().wait()

    async def first_chunk():
        body = (await line.start()).body
        chunk = await asyncio.wait_for(anext(body), 30)
        await body.aclose()
        return chunk

    line = Line(tmp_path)
    line.upstream = lambda: Response(200, [], endless())
    assert asyncio.run(first_chunk()).endswith(b"x\n\n")
    assert line.service.charged > 1000


def test_only_answered_requests_count_as_tokens_and_an_estimate_is_marked(tmp_path):
    line = Line(tmp_path)
    line.ask()
    line.upstream = lambda: Response(404, [], b"no such model")
    line.ask()
    assert (line.service.tokens, line.service.estimated) == (700, False)
    line.upstream = lambda: Response(200, [], b'{"choices": [{"message": {"content": "Hi"}}]}')
    line.ask()
    assert line.service.tokens > 700 and line.service.estimated


def test_an_echo_of_the_key_is_removed_however_it_is_cut(tmp_path):
    line = Line(tmp_path)
    echo = f"Wrong key: {KEY}.".encode()
    headers = [("x-request-id", KEY), ("location", "https://other.invalid/")]
    for cut in range(len(echo)):
        line.upstream = lambda cut=cut: Response(401, headers, chunks(echo[:cut], echo[cut:]))
        response, body = line.ask()
        assert body == b"Wrong key: [key removed by Bellglass]."
        assert response.headers == [("x-request-id", "[key removed by Bellglass]")]
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "raw").iterdir())


@pytest.mark.parametrize(
    "echo",
    [
        b"real%2Fkey%2B0123456789",
        rb"real\/key+0123456789",
        *(base64.b64encode(f"{prefix}{KEY}!".encode()) for prefix in ("", "a", "Bearer: ")),
    ],
)
def test_an_encoded_echo_is_removed(echo):
    assert b"[key removed" in Redactor(KEY).clean(echo)


def test_a_compressed_answer_is_not_passed_on(tmp_path):
    line = Line(tmp_path)
    line.upstream = lambda: Response(200, [("content-encoding", "gzip")], b"...")
    assert line.ask()[0].status == 502


def test_neither_side_requests_nor_retries_use_up_turns(tmp_path):
    turns = [
        Turn(tool="one"),
        Turn(tool="skipped", if_seen="absent"),
        Turn(tool="skipped", unless_seen='say "é"'),
        Turn(tool="two", if_seen='say "é"'),
        Turn(tool="three"),
    ]
    line = Line(tmp_path, ScriptedModel(CHAT, turns, lambda result: None))

    def tools(**options):
        return [call.name for call in CHAT.read_reply(documents(line.ask(**options)[1])).calls]

    result = [{"role": "tool", "tool_call_id": "call_1", "content": 'say "é"'}]
    assert [tools(), tools(tools=TOOLS), tools(), tools(tools=TOOLS)] == [[], ["one"], [], ["one"]]
    assert tools(tools=TOOLS, messages=result) == ["two"]
    assert line.service.source.departures() == ["the agent stopped before turn 5 of the script's 5"]


@pytest.mark.parametrize(("host", "key"), [("api.openai.com", "max_completion_tokens"), ("p.invalid", "max_tokens")])
def test_the_output_limit_has_the_name_that_the_provider_takes(tmp_path, host, key):
    line = Line(tmp_path, broker(CHAT, f"https://{host}/v1"))
    line.ask(max_tokens=9)
    ((request, body),) = line.sent
    assert json.loads(body) == {"model": "m", "messages": [], key: 9}
    assert dict(request.headers)["content-length"] == str(len(body))


def test_the_header_that_names_the_form_of_a_codex_request_is_passed(tmp_path):
    line, lite = Line(tmp_path, dialect=RESPONSES), ("x-openai-internal-codex-responses-lite", "true")
    line.ask(target="/v1/responses", headers=[("authorization", "Bearer stand-in"), lite])
    assert lite in line.sent[0][0].headers


def test_a_header_of_another_api_is_not_passed(tmp_path):
    line = Line(tmp_path)
    line.ask(headers=[("authorization", "Bearer stand-in"), ("anthropic-beta", "x")])
    assert "anthropic-beta" not in dict(line.sent[0][0].headers)


def test_an_answer_that_is_refused_releases_its_connection(tmp_path):
    class Body:
        closed = False

        async def aclose(self):
            self.closed = True

    line, body = Line(tmp_path), Body()
    line.upstream = lambda: Response(200, [("content-encoding", "gzip")], body)
    assert (line.ask()[0].status, body.closed) == (502, True)
