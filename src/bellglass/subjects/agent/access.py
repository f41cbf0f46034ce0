"""How an agent's run reaches a real model, and with which of the user's secrets."""

import re
from typing import NamedTuple

from bellglass.agents.preset import Preset
from bellglass.agents.registry import PRESETS
from bellglass.errors import BellglassError
from bellglass.hosts import origin
from bellglass.models.dialect import Dialect
from bellglass.models.providers import PROVIDERS, Endpoint
from bellglass.models.redaction import SHORTEST_KEY
from bellglass.models.signin.clouds import CLOUDS
from bellglass.models.signin.direct import AUTH_TOKEN, CHATGPT_TOKEN, CLAUDE_TOKEN, direct
from bellglass.models.signin.variables import value_of
from bellglass.spec.spec import Spec

TOKENS = (AUTH_TOKEN, CLAUDE_TOKEN, CHATGPT_TOKEN)


class Access(NamedTuple):
    model: str
    """As its provider names it."""
    dialect: Dialect
    endpoint: Endpoint


def choose_access(spec: Spec, model: str, preset: Preset) -> Access:
    prefix, colon, name = model.partition(":")
    if not colon or prefix not in CLOUDS:
        (provider, name), dialect = preset.provider(model), preset.dialect_for(model)
        endpoint = direct(provider, dialect, preset.subscription, spec.base_url, spec.base_url_from_file)
        return Access(name, dialect, endpoint)
    cloud, dialect = CLOUDS[prefix], preset.dialect_for(name)
    if not name:
        raise BellglassError(f"`{model}` names no model", f"Write `--model {prefix}:NAME`")
    if dialect not in cloud.dialects:
        able = ", ".join(other.name for other in PRESETS.values() if other.dialect in cloud.dialects)
        raise BellglassError(f"{preset.name} cannot use a model on {prefix}", f"Use one of: {able}")
    if spec.base_url:
        cause = f"A model on {prefix} takes its address from your variables, and not from `base_url`"
        raise BellglassError(cause, "Leave it out: docs/agents.md lists the variables")
    return Access(name, dialect, cloud.endpoint(dialect))


def check_secrets(spec: Spec, endpoint: Endpoint) -> None:
    """Refuse a secret that is missing or cannot be one, and a spec that would take one into the sandbox."""
    variable = endpoint.variable
    if not endpoint.key and (not endpoint.named_by or endpoint.kind == "cloud"):
        fix = "Export it or a token (see docs/agents.md), or use `--model script:FILE` or `--model replay:RECORD`"
        raise BellglassError(f"{variable} is not set, and the model {spec.model} needs a key", endpoint.advice or fix)
    if not re.fullmatch("[!-~]*", endpoint.key):
        fix = "Set it to ASCII characters without spaces, or unset it if no key is needed"
        raise BellglassError(f"{variable} is not a key", fix)
    if len(endpoint.key) < SHORTEST_KEY and not endpoint.named_by:
        cause = f"{variable} is too short to be a key for {origin(endpoint.url)}"
        raise BellglassError(cause, "If it is for a server of your own, name that with `--base-url`")
    # A secret is the user's even where this run does not send it.
    keys = (provider.service.variable for provider in PROVIDERS.values())
    for name in (variable, *endpoint.other_secrets, *keys, *TOKENS):
        if len(value_of(name)) >= SHORTEST_KEY and value_of(name) in repr(spec):
            raise BellglassError(
                f"The spec holds the value of {name}, which would reach the sandbox and the record",
                "Take it out: the broker adds the key",
            )
