"""A key goes only where its owner pointed it."""

import os

import pytest

from bellglass.agents.registry import PRESETS
from bellglass.models.providers import choose_endpoint
from bellglass.models.responses import RESPONSES
from tests.gateway.network import Server, Web
from tests.records import unpacked
from tests.subjects.agent.provider import KEY, provider

SPEC = 'agent = "codex"\nmodel = "m"\nprompt = "Go."\nrecorder = "none"\n'
TOKEN = "Gw7hQ2mZx9Lw4pRv"


@pytest.fixture
def run(cli, tmp_path):
    """Run a spec file. A request for a public provider ends at a proxy on loopback, which refuses it."""

    class Proxy(Web):
        def do_CONNECT(self):
            self.server.seen.append(self.path)
            self.reply(b"", 403)

    def run(text, *flags, **variables):
        (tmp_path / "spec.toml").write_text(text)
        env = {name: os.environ[name] for name in ("PATH", "HOME")}
        env |= {"OPENAI_API_KEY": KEY, "HTTPS_PROXY": f"http://me:{TOKEN}@127.0.0.1:{proxy.port}", **variables}
        done = cli("run", "spec.toml", "--out", "out", "--timeout", 60, *flags, env=env)
        assert proxy.seen == []
        stored = b"".join(unpacked(path) for path in (tmp_path / "out").rglob("*") if path.is_file())
        for secret in (KEY, TOKEN):
            assert secret.encode() not in stored and secret not in done.stdout + done.stderr
        return done

    with Server(Proxy, None) as proxy:
        yield run
        proxy.shutdown()


def keys(received):
    return {key for _, key, _ in received}


def test_a_files_address_is_served_without_the_key(run):
    with provider(RESPONSES, []) as (url, received):
        done = run(f'{SPEC}base_url = "{url}/v1"\n')
    assert keys(received) == {None}, done.stderr
    assert "never got an answer" not in done.stdout


def test_the_flag_sends_the_key_and_only_the_origin_is_stored(run):
    with provider(RESPONSES, []) as (url, received):
        run(f'{SPEC}base_url = "https://other.invalid"\n', "--base-url", f"{url}/{TOKEN}/v1")
    assert {(path, key) for path, key, _ in received} == {(f"/{TOKEN}/v1/responses", f"Bearer {KEY}")}


@pytest.mark.parametrize(
    "variables", [{"OPENAI_API_KEY": "sk-proj-dummy-for-tests"}, {"OPENAI_BASE_URL": "https://gateway.invalid/v1"}]
)
def test_the_flag_sends_no_key_that_is_for_another_server(run, variables):
    with provider(RESPONSES, []) as (url, received):
        run(SPEC, "--base-url", f"{url}/v1", **variables)
    assert keys(received) == {None}


def test_the_users_variable_is_where_the_key_goes(run):
    with provider(RESPONSES, []) as (url, received):
        run(SPEC, OPENAI_BASE_URL=f"{url}/v1")
    assert keys(received) == {f"Bearer {KEY}"}


@pytest.mark.parametrize(("status", "said"), [(401, "set OPENAI_BASE_URL"), (400, "Cannot POST")])
def test_a_refusal_says_how_to_send_the_key_and_quotes_no_token(run, status, said):
    class Refusing(Web):
        def answer(self, body):
            self.reply(f"Cannot POST {self.path}".encode(), status)

    with Server(Refusing) as server:
        done = run(f'{SPEC}base_url = "http://127.0.0.1:{server.port}/{TOKEN}/v1"\n')
        server.shutdown()
    assert done.returncode == 3 and said in done.stdout


@pytest.mark.parametrize(
    ("text", "variables", "said"),
    [
        (SPEC, {"OPENAI_BASE_URL": f"https://me:{TOKEN}@gateway.invalid"}, "`OPENAI_BASE_URL` is not"),
        (f'{SPEC}env.https_proxy = "http://me:{TOKEN}@proxy.invalid"', {}, "with a login"),
    ],
)
def test_a_login_in_an_address_is_refused_and_not_repeated(run, text, variables, said):
    done = run(text, **variables)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize(
    ("agent", "model", "variable", "below"),
    [
        ("codex", "m", "OPENAI_API_BASE", ""),
        ("claude", "m", "ANTHROPIC_BASE_URL", ""),
        ("gemini", "m", "GOOGLE_GEMINI_BASE_URL", ""),
        ("opencode", "anthropic/m", "ANTHROPIC_BASE_URL", "/v1"),
        ("opencode", "google/m", "GOOGLE_GEMINI_BASE_URL", "/v1beta/openai"),
        ("opencode", "openrouter/m", "OPENROUTER_BASE_URL", ""),
    ],
)
def test_a_file_cannot_turn_a_gateways_key_to_the_public_provider(monkeypatch, agent, model, variable, below):
    preset = PRESETS[agent]
    usual, _ = preset.provider(model)
    public = usual.service.url + below
    monkeypatch.setattr(os, "environ", {usual.service.variable: KEY})

    def chosen(in_file):
        endpoint = choose_endpoint(usual, preset.dialect, in_file, from_file=True)
        return endpoint.url, endpoint.key

    assert chosen(None) == chosen(f"{public}/") == (public, KEY)
    os.environ[variable] = "https://gateway.invalid/ours/"
    own = f"https://gateway.invalid/ours{below}"
    assert chosen(None) == chosen(own) == (own, KEY)
    assert chosen(public)[1] == chosen("https://gateway.invalid/theirs")[1] == ""
