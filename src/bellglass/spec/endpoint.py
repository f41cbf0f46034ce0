"""Where a model's requests go, and whether the user's key goes with them."""

import os
import re
from dataclasses import dataclass, field

# For each key: the variables that the provider's SDKs take their address from, and what they use without one.
# `OPENAI_API_BASE` is the name that OpenAI's SDK read before 1.0.
_PROVIDERS = {
    "OPENAI_API_KEY": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "ANTHROPIC_API_KEY": (("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
    "GEMINI_API_KEY": (("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
    "OPENROUTER_API_KEY": (("OPENROUTER_BASE_URL",), "https://openrouter.ai/api/v1"),
}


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
    key_variable: str, usual_url: str, base_url: str | None = None, *, from_file: bool = False
) -> Endpoint:
    """Send a key only where its owner pointed it: with a flag or code of their own, or in their environment.

    Anyone may have written a file, so its `base_url` gets no key, unless the key would have gone there anyway.
    """
    variables, root = _PROVIDERS[key_variable]
    key = os.environ.get(key_variable, "").strip()
    own = Endpoint(usual_url, key, "")
    if variable := next((name for name in variables if os.environ.get(name, "").strip()), ""):
        below = usual_url.removeprefix(root)
        own = Endpoint(os.environ[variable].strip().rstrip("/").removesuffix(below) + below, key, variable)
    if not base_url or _unversioned(base_url) == _unversioned(own.url):
        return own
    if not from_file:
        return Endpoint(base_url, key, "base_url")
    advice = f"a `base_url` in a file gets no key; to send {key_variable} there, use --base-url or {variables[0]}"
    return Endpoint(base_url, "", "base_url", advice)


def origin(url: str) -> str:
    """Return a URL's scheme, host and port. A token can be anywhere in the rest."""
    found = re.match(r"(\w+://)(?:[^/?#]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(?=[/?#]|$)", url)
    return "".join(found.groups("")) if found else ""


def origins_only(text: str) -> str:
    """Cut each URL in a tool's message down to its origin."""
    return re.sub(r"https?://[^\s'\"]+", lambda url: origin(url[0]), text)


def _unversioned(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
