"""A model's own provider, or a gateway in front of it: with an API key, a bearer token or a subscription."""

import re
from dataclasses import replace

from bellglass.errors import BellglassError
from bellglass.models.dialect import Dialect
from bellglass.models.providers import BEARER, PROVIDERS, Endpoint, Provider, choose_endpoint
from bellglass.models.signin.variables import first_set, label, value_of

AUTH_TOKEN = "ANTHROPIC_AUTH_TOKEN"
CLAUDE_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
CHATGPT_TOKEN = "CHATGPT_ACCESS_TOKEN"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"


def direct(provider: Provider, dialect: Dialect, subscription: str, base_url: str | None, from_file: bool) -> Endpoint:
    """`subscription` is the variable for the agent's own plan, which no other agent may use."""
    keyed = choose_endpoint(provider, dialect, base_url, from_file=from_file)
    if subscription == CHATGPT_TOKEN and value_of(CHATGPT_TOKEN) and not keyed.key and not keyed.named_by:
        account = (("chatgpt-account-id", label("the id of your ChatGPT account", "CHATGPT_ACCOUNT_ID")),)
        return Endpoint(CHATGPT_URL, value_of(CHATGPT_TOKEN), "", variable=CHATGPT_TOKEN, headers=account)
    if provider != PROVIDERS["anthropic"]:
        return keyed
    chosen = keyed
    # In Claude Code's order. A gateway's address is often in a settings file, and its token must not go to Anthropic.
    if (token := value_of(AUTH_TOKEN)) and (keyed.named_by or re.match(provider.service.prefix, token)):
        chosen = choose_endpoint(provider, dialect, base_url, from_file=from_file, variable=AUTH_TOKEN)
        chosen = replace(chosen, key_header=BEARER)
    elif subscription == CLAUDE_TOKEN and first_set(keyed.variable, CLAUDE_TOKEN) == CLAUDE_TOKEN:
        chosen = choose_endpoint(provider, dialect, base_url, from_file=from_file, variable=CLAUDE_TOKEN)
        chosen = replace(chosen, key_header=BEARER, kind="subscription") if chosen.key else chosen
    elif token and not keyed.key:
        chosen = replace(keyed, advice=f"{AUTH_TOKEN} is for a gateway: set ANTHROPIC_BASE_URL to its address")
    if chosen.named_by in provider.service.url_variables:
        chosen = replace(chosen, headers=_custom_headers())
    return chosen


def _custom_headers() -> tuple[tuple[str, str], ...]:
    headers = []
    for number, line in enumerate(map(str.strip, value_of(_HEADERS).splitlines()), 1):
        if found := re.fullmatch(r"([\w-]+) *: *([ -~]*)", line, re.ASCII):
            headers.append((found[1].lower(), found[2]))
        elif line:
            raise BellglassError(f"Line {number} of {_HEADERS} is not a header", "Write it as `Name: value`, in ASCII")
    return tuple(headers)
