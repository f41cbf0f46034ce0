"""The providers, where a model's requests go, and whether the user's key goes with them."""

import os
import re
from dataclasses import dataclass, field

from bellglass.models.chat import CHAT
from bellglass.models.dialect import ClientDialect, Dialect
from bellglass.models.messages import MESSAGES
from bellglass.spec.endpoint import origin


@dataclass(frozen=True)
class Provider:
    url: str
    """The base URL, as the provider's SDKs take it."""
    key_variable: str
    url_variables: tuple[str, ...]
    """Where those SDKs look for another base URL."""
    issued: str
    """A pattern for the start of a key that the provider issued."""
    chat_path: str = ""
    """Where it offers Chat Completions, below the base URL."""
    dialect: ClientDialect = CHAT
    """The API in which evals ask it."""


PROVIDERS = {
    # `OPENAI_API_BASE` is the name that OpenAI's SDK read before 1.0.
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        r"sk-(proj-|svcacct-|admin-|.*T3BlbkFJ)",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", ("ANTHROPIC_BASE_URL",), "sk-ant-", "/v1", MESSAGES
    ),
    "google": Provider(
        "https://generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
        ("GOOGLE_GEMINI_BASE_URL",),
        "AIza",
        "/v1beta/openai",
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", ("OPENROUTER_BASE_URL",), "sk-or-"),
}


def split_provider(model: str, separator: str) -> tuple[Provider | None, str]:
    """Return the provider with which a model's name starts, if any, and the model as that provider names it."""
    name, found, rest = model.partition(separator)
    return (PROVIDERS[name], rest) if found and name in PROVIDERS else (None, model)


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    """It may hold a credential: store and print only `origin(url)`."""
    key: str = field(repr=False)
    """Empty if there is none to send."""
    named_by: str
    """`base_url` or a variable's name, for messages. Empty for the provider's own address."""
    advice: str = ""
    """If the key is kept back, how its owner can send it."""


def choose_endpoint(
    provider: Provider, dialect: Dialect, base_url: str | None = None, *, from_file: bool = False
) -> Endpoint:
    """Send a key only where its owner pointed it.

    Anyone may have written a file, so its `base_url` gets no key. A typed one often names a server that needs none,
    so it gets no key that is known to be for another: the provider's own, or one that a variable points elsewhere.
    """
    variables, below = provider.url_variables, provider.chat_path if dialect is CHAT else ""
    key = os.environ.get(provider.key_variable, "").strip()
    own = Endpoint(provider.url + below, key, "")
    if variable := next((name for name in variables if os.environ.get(name, "").strip()), ""):
        own = Endpoint(os.environ[variable].strip().rstrip("/").removesuffix(below) + below, key, variable)
    if not base_url or _unversioned(base_url) == _unversioned(own.url):
        return own
    if from_file:
        reason = "a `base_url` in a file gets no key"
    elif key and origin(base_url) != origin(own.url) and (variable or re.match(provider.issued, key)):
        reason = f"the key is for {origin(own.url)}, and is not sent to {origin(base_url)}"
    else:
        return Endpoint(base_url, key, "base_url")
    advice = f"{reason}; to send {provider.key_variable} there, set {variables[0]} to it"
    return Endpoint(base_url, "", "base_url", advice)


def _unversioned(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
