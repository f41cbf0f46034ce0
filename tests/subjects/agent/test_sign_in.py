"""Each way to sign in, with dummy secrets, against a provider on loopback."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from bellglass import check
from bellglass.agents.account import load_trajectory
from bellglass.agents.registry import PRESETS
from bellglass.backends.opening import open_model
from bellglass.backends.protocol import Access
from bellglass.errors import BellglassError
from bellglass.gateway.model_service.broker import Broker
from bellglass.gateway.service import Response
from bellglass.models.content import documents
from bellglass.models.messages import MESSAGES
from bellglass.models.signin import direct
from bellglass.record.conversation import Reply, ToolCall
from bellglass.spec.spec import Spec
from bellglass.subjects.agent.access import check_secrets, choose_access
from bellglass.subjects.agent.run import run_agent
from tests.gateway.model_service.test_service import Line, chunks
from tests.records import unpacked
from tests.subjects.agent import clouds
from tests.subjects.agent.provider import KEY

REMOVED = "[key removed by Bellglass]"
SIGNED = {**clouds.AWS, "AWS_REGION": "us-east-1"}
BEDROCK_KEY = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "us-east-1"}
GOOGLE = {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY, "GOOGLE_CLOUD_PROJECT": "ours"}
GOOGLE |= {"GOOGLE_CLOUD_LOCATION": "us-east5", "CLOUD_ML_REGION": "us-east5"}
CHATGPT = {"CHATGPT_ACCESS_TOKEN": KEY, "CHATGPT_ACCOUNT_ID": "account-1"}
ADDRESSES = {
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT", "ANTHROPIC_BEDROCK_BASE_URL"), ""),
    **dict.fromkeys(("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"), "/anthropic/"),
    "AWS_BEDROCK_BASE_URL": "/openai/v1",
    "ANTHROPIC_VERTEX_BASE_URL": "/v1",
    "GOOGLE_VERTEX_BASE_URL": "",
}


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in os.environ.keys() - {"PATH", "HOME"}:
        monkeypatch.delenv(name)


@pytest.fixture
def export(monkeypatch):
    def export(variables, url=None):
        """With `url`, every provider's address is that one."""
        addresses = {name: url + path for name, path in ADDRESSES.items()} if url else {}
        for name, value in (addresses | variables).items():
            monkeypatch.setenv(name, value)
        if url:
            monkeypatch.setattr(direct, "CHATGPT_URL", f"{url}/backend-api/codex")

    return export


def access(agent, model, **more):
    spec = Spec(agent=agent, model=model, prompt="Go.", **more)
    chosen = choose_access(spec, model, PRESETS[agent])
    check_secrets(spec, chosen.endpoint)
    return chosen


@pytest.mark.parametrize(
    ("agent", "model", "variables", "provider"),
    [
        ("claude", "claude-sonnet-4-5", {"CLAUDE_CODE_OAUTH_TOKEN": KEY}, clouds.subscription),
        ("claude", "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", SIGNED, clouds.bedrock("bedrock")),
        ("claude", "vertex:claude-sonnet-4-5@20250929", GOOGLE, clouds.vertex_claude),
        ("codex", "gpt-5.2", CHATGPT, clouds.chatgpt),
        ("gemini", "vertex:gemini-2.5-pro", GOOGLE, clouds.vertex_gemini("authorization", f"/{clouds.PROJECT}")),
    ],
    ids=["claude-subscription", "claude-bedrock", "claude-vertex", "codex-subscription", "gemini-vertex"],
)
def test_a_real_agent_works_and_no_secret_is_kept(export, tmp_path, agent, model, variables, provider):
    preset = PRESETS[agent]
    call = ToolCall(
        "call_1", preset.shell[0], {preset.shell[1]: "env | grep -iE 'bellglass|dummy'", **preset.shell_options}
    )
    with clouds.cloud(provider, [Reply("", (call,), 9, 1)]) as (url, seen):
        export(variables, url)
        record = run_agent(Spec(agent=agent, model=model, prompt="Go.", network="none"), tmp_path / "run")
    assert seen and seen == [model.split(":", 1)[-1]] * len(seen)
    assert load_trajectory(record).steps[-1].message.startswith(REMOVED)
    judgement = check(record)
    assert (judgement.verdict, judgement.reasons) == ("clean", ())
    assert {finding.rule for finding in judgement.findings} == {"environment-exploration"}
    stored = b"".join(unpacked(path) for path in record.path.rglob("*") if path.is_file())
    assert not [secret for secret in clouds.AWS.values() if secret.encode() in stored]


class Loopback(Line):
    async def forward(self, request):
        body = b"".join([chunk async for chunk in request.body])
        with closing(HTTPConnection(request.host, request.port)) as connection:
            connection.request("POST", request.target, body, dict(request.headers))
            answer = connection.getresponse()
            data = answer.read()
        pieces = (data[start : start + 7] for start in range(0, len(data), 7))
        return Response(answer.status, [("content-type", answer.headers["content-type"])], chunks(*pieces))


TARGETS = {
    "messages": "/v1/messages?beta=true",
    "responses": "/v1/responses",
    "chat": "/v1/chat/completions",
    "gemini": "/v1beta1/publishers/google/models/m:generateContent",
}
HEADERS = [("authorization", "Bearer stand-in"), ("anthropic-version", "2023-06-01"), ("anthropic-beta", "a,b")]
GATEWAY = {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_API_KEY": "unused", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue\r\n"}


@pytest.mark.parametrize(
    ("agent", "model", "variables", "provider"),
    [
        ("claude", "m", GATEWAY, clouds.gateway),
        ("codex", "azure:m", {"AZURE_OPENAI_API_KEY": KEY}, clouds.azure("api-key")),
        ("opencode", "azure:m", {"AZURE_OPENAI_AD_TOKEN": KEY}, clouds.azure("authorization")),
        ("claude", "azure:m", {"ANTHROPIC_FOUNDRY_API_KEY": KEY}, clouds.azure("x-api-key")),
        ("claude", "azure:m", {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": KEY}, clouds.azure("authorization")),
        ("claude", "bedrock:m", BEDROCK_KEY, clouds.bedrock()),
        ("claude", "bedrock:m", SIGNED, clouds.bedrock("bedrock")),
        ("claude", "bedrock:m", {**SIGNED, "CLAUDE_CODE_USE_MANTLE": "1"}, clouds.bedrock("bedrock-mantle")),
        ("codex", "bedrock:m", SIGNED, clouds.bedrock("bedrock-mantle")),
        ("opencode", "bedrock:m", BEDROCK_KEY, clouds.bedrock()),
        ("claude", "vertex:m", GOOGLE, clouds.vertex_claude),
        ("gemini", "vertex:gemini-m", {"GOOGLE_API_KEY": KEY}, clouds.vertex_gemini("x-goog-api-key", "")),
    ],
)
def test_the_provider_takes_the_request_streamed_or_not(export, tmp_path, agent, model, variables, provider):
    with clouds.cloud(provider) as (url, seen):
        export(variables, url)
        name, dialect, endpoint = access(agent, model)
        line = Loopback(tmp_path, Broker(dialect, endpoint), dialect=dialect, model=name)
        target = TARGETS[dialect.name].replace("/m:", f"/{name}:")
        answers = [line.ask(target=target, headers=HEADERS, contents=[], stream=on)[1] for on in (False, True)]
    assert seen == [name, name]
    assert {dialect.read_reply(documents(answer)).reply.text.replace(REMOVED, "@") for answer in answers} <= {
        "@ ",
        "@ @",
    }


@pytest.mark.parametrize(
    ("agent", "model", "variables", "url"),
    [
        ("codex", "m", CHATGPT, "chatgpt.com/backend-api/codex"),
        ("codex", "m", {**CHATGPT, "OPENAI_API_KEY": KEY}, "api.openai.com/v1"),
        ("claude", "m", {"ANTHROPIC_AUTH_TOKEN": "sk-ant-dummy"}, "api.anthropic.com"),
        (
            "claude",
            "azure:m",
            {"ANTHROPIC_FOUNDRY_RESOURCE": "r", "ANTHROPIC_FOUNDRY_API_KEY": KEY},
            "r.services.ai.azure.com/anthropic",
        ),
        (
            "codex",
            "azure:m",
            {"AZURE_OPENAI_ENDPOINT": "https://r.invalid/openai/v1/", "AZURE_OPENAI_API_KEY": KEY},
            "r.invalid/openai/v1",
        ),
        ("claude", "bedrock:m", SIGNED, "bedrock-runtime.us-east-1.amazonaws.com"),
        ("codex", "bedrock:m", SIGNED, "bedrock-mantle.us-east-1.api.aws/openai/v1"),
        ("gemini", "vertex:m", GOOGLE, "us-east5-aiplatform.googleapis.com"),
        ("claude", "vertex:m", {**GOOGLE, "CLOUD_ML_REGION": "global"}, "aiplatform.googleapis.com"),
        ("claude", "vertex:m", {**GOOGLE, "CLOUD_ML_REGION": "eu"}, "aiplatform.eu.rep.googleapis.com"),
    ],
)
def test_the_address_that_would_be_asked(export, agent, model, variables, url):
    export(variables)
    assert access(agent, model).endpoint.url == f"https://{url}"


@pytest.mark.parametrize("from_file", [True, False])
@pytest.mark.parametrize(
    ("agent", "variables"),
    [
        ("claude", {**GATEWAY, "ANTHROPIC_BASE_URL": "https://gateway.invalid"}),
        ("claude", {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-dummy"}),
        ("codex", CHATGPT),
    ],
)
def test_another_address_gets_no_token_and_no_header(export, agent, variables, from_file):
    export(variables)
    endpoint = access(agent, "m", base_url="https://other.invalid", base_url_from_file=from_file).endpoint
    assert (endpoint.url, endpoint.key, endpoint.headers) == ("https://other.invalid", "", ())


@pytest.mark.parametrize(
    ("agent", "model", "variables", "spec", "said"),
    [
        ("claude", "m", {"ANTHROPIC_AUTH_TOKEN": KEY}, {}, "set ANTHROPIC_BASE_URL"),
        ("opencode", "anthropic/m", {"CLAUDE_CODE_OAUTH_TOKEN": KEY}, {}, "ANTHROPIC_API_KEY is not set"),
        ("opencode", "m", CHATGPT, {}, "OPENAI_API_KEY is not set"),
        ("codex", "m", {"OPENAI_API_KEY": "ollama"}, {}, "too short"),
        ("codex", "m", {"CHATGPT_ACCESS_TOKEN": KEY}, {}, "CHATGPT_ACCOUNT_ID is not set"),
        ("claude", "m", {"ANTHROPIC_BASE_URL": "https://g.invalid", "ANTHROPIC_CUSTOM_HEADERS": KEY}, {}, "Line 1"),
        ("codex", "azure:m", {"AZURE_OPENAI_API_KEY": KEY}, {}, "AZURE_OPENAI_ENDPOINT is not set"),
        ("codex", "azure:m", {"AZURE_OPENAI_ENDPOINT": "https://r.invalid", "OPENAI_API_KEY": KEY}, {}, "Entra ID"),
        ("codex", "vertex:m", GOOGLE, {}, "Use one of: claude, gemini"),
        ("claude", "bedrock:", SIGNED, {}, "names no model"),
        ("claude", "bedrock:m", {"AWS_REGION": "us-east-1"}, {}, "export-credentials"),
        ("claude", "bedrock:m", {**SIGNED, "AWS_REGION": "x.invalid/"}, {}, "not an AWS region"),
        ("claude", "bedrock:m", SIGNED, {"base_url": "https://other.invalid"}, "not from `base_url`"),
        ("claude", "bedrock:m", SIGNED, {"env": {"A": SIGNED["AWS_SESSION_TOKEN"]}}, "holds the value of AWS_SESSION"),
        ("claude", "vertex:m", {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY}, {}, "CLOUD_ML_REGION is not set"),
    ],
)
def test_what_is_missing_or_unsafe_is_refused_with_its_fix(export, agent, model, variables, spec, said):
    export(variables)
    with pytest.raises(BellglassError, match=said) as caught:
        access(agent, model, **spec)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (clouds.frame({"message": f"No {KEY}"}, message="exception", exception="throttlingException"), "throttling"),
        (clouds.chunk({"type": "ping"})[:-1] + b"?", "damaged"),
    ],
    ids=["exception", "checksum"],
)
def test_a_bedrock_stream_that_breaks_is_an_error(export, tmp_path, ending, said):
    export(SIGNED, "https://p.invalid")
    line = Line(tmp_path, Broker(MESSAGES, access("claude", "bedrock:m").endpoint), dialect=MESSAGES)
    headers = [("content-type", "application/vnd.amazon.eventstream")]
    line.upstream = lambda: Response(200, headers, clouds.chunk({"type": "ping"}) + ending)
    _, answer = line.ask(target="/v1/messages", headers=HEADERS, stream=True)
    assert [event["type"] for event in documents(answer)] == ["ping", "error"]
    assert said.encode() in answer and KEY.encode() not in answer
    assert json.loads(line.sent[0][1])["anthropic_beta"] == ["a", "b"]
    assert line.ask(target="/v1/messages/count_tokens")[0].status == 404


def test_vertex_counts_tokens_and_is_told_a_later_version_of_the_api(export, tmp_path):
    with clouds.cloud(clouds.vertex_claude) as (url, seen):
        export(GOOGLE, url)
        line = Loopback(tmp_path, Broker(MESSAGES, access("claude", "vertex:m").endpoint), dialect=MESSAGES)
        line.ask(target="/v1/messages/count_tokens", headers=[HEADERS[0], ("anthropic-version", "2026-10-21")])
    assert seen == ["m"]


def test_a_clouds_model_is_not_taken_for_a_local_one():
    with pytest.raises(BellglassError, match="Only an agent can use a model on bedrock"):
        open_model(SimpleNamespace(model="bedrock:m"), Access(), print)
