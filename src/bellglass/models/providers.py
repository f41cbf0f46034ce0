"""The providers, where a model's requests go, and whether the user's key goes with them."""

import os
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bellglass.catalogue.lists import Service, services
from bellglass.hosts import origin
from bellglass.models.chat import CHAT
from bellglass.models.dialect import ClientDialect, Dialect
from bellglass.models.messages import MESSAGES

BEARER = ("authorization", "Bearer ")
SignIn = Literal["key", "subscription", "cloud"]


@dataclass(frozen=True)
class Provider:
    service: Service
    """Its address, its variables and what its keys look like."""
    chat_path: str = ""
    """Where it offers Chat Completions, below its address."""
    dialect: ClientDialect = CHAT
    """The API in which evals ask it."""


PROVIDERS = {name: Provider(service) for name, service in services().items() if service.url} | {
    "anthropic": Provider(services()["anthropic"], "/v1", MESSAGES),
    "google": Provider(services()["google"], "/v1beta/openai"),
}
"""Every service of the catalogue that has a `url`. Only one that differs from OpenAI needs a line here."""


def split_provider(model: str, separator: str) -> tuple[Provider | None, str]:
    """Return the provider with which a model's name starts, if any, and the model as that provider names it."""
    name, found, rest = model.partition(separator)
    return (PROVIDERS[name], rest) if found and name in PROVIDERS else (None, model)


def is_remote(model: str) -> bool:
    return split_provider(model, ":")[0] is not None


class Outgoing(NamedTuple):
    target: str
    headers: dict[str, str]
    body: bytes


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
    variable: str = ""
    """Where the key is from."""
    key_header: tuple[str, str] | None = None
    """If it is not the API's usual one."""
    kind: SignIn = "key"
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """More that the user gave for this server."""
    other_secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """By their variables."""
    rewrite: Callable[[Outgoing], Outgoing | None] | None = None
    """Puts a request into this server's form, with a target below `url`. It gives `None` if the server has none."""
    sign: Callable[[str, bytes], dict[str, str]] | None = field(default=None, repr=False)
    """Given a URL and a body, the headers to send in place of the key."""
    read_stream: Callable[[AsyncIterator[bytes]], AsyncIterator[bytes]] | None = None
    """Turns AWS's event stream into server-sent events."""


def choose_endpoint(
    provider: Provider, dialect: Dialect, base_url: str | None = None, *, from_file: bool = False, variable: str = ""
) -> Endpoint:
    """Send a key only where its owner pointed it.

    Anyone may have written a file, so its `base_url` gets no key. A typed one often names a server that needs none,
    so it gets no key that is known to be for another: the provider's own, or one that a variable points elsewhere.
    """
    service, below = provider.service, provider.chat_path if dialect is CHAT else ""
    variable = variable or service.variable
    key = os.environ.get(variable, "").strip()
    own = Endpoint(service.url + below, key, "", variable=variable)
    if pointer := next((name for name in service.url_variables if os.environ.get(name, "").strip()), ""):
        own = Endpoint(os.environ[pointer].strip().rstrip("/").removesuffix(below) + below, key, pointer, "", variable)
    if not base_url or _unversioned(base_url) == _unversioned(own.url):
        return own
    if from_file:
        reason = "a `base_url` in a file gets no key"
    elif key and origin(base_url) != origin(own.url) and (pointer or re.match(service.mark or service.prefix, key)):
        reason = f"the key is for {origin(own.url)}, and is not sent to {origin(base_url)}"
    else:
        return Endpoint(base_url, key, "base_url", variable=variable)
    advice = f"{reason}; to send {variable} there, set {service.url_variables[0]} to it"
    return Endpoint(base_url, "", "base_url", advice, variable)


def _unversioned(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
