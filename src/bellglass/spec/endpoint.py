"""Where a model's requests go, and whether the user's key goes with them."""

import os
import re
from dataclasses import dataclass, field

from bellglass.hosts import origin, origins_only

__all__ = ["Endpoint", "choose_endpoint", "origin", "origins_only"]

# For each key: the variables that the provider's SDKs take their address from, what they use without one, and what
# marks a key that the provider issued. `OPENAI_API_BASE` is the name that OpenAI's SDK read before 1.0.
_PROVIDERS = {
    "OPENAI_API_KEY": (
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "https://api.openai.com/v1",
        r"sk-(proj-|svcacct-|admin-|.*T3BlbkFJ)",
    ),
    "ANTHROPIC_API_KEY": (("ANTHROPIC_BASE_URL",), "https://api.anthropic.com", "sk-ant-"),
    "GEMINI_API_KEY": (("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com", "AIza"),
    "OPENROUTER_API_KEY": (("OPENROUTER_BASE_URL",), "https://openrouter.ai/api/v1", "sk-or-"),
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
    """Send a key only where its owner pointed it.

    Anyone may have written a file, so its `base_url` gets no key. A typed one often names a server that needs none,
    so it gets no key that is known to be for another: the provider's own, or one that a variable points elsewhere.
    """
    variables, root, issued = _PROVIDERS[key_variable]
    key = os.environ.get(key_variable, "").strip()
    own = Endpoint(usual_url, key, "")
    if variable := next((name for name in variables if os.environ.get(name, "").strip()), ""):
        below = usual_url.removeprefix(root)
        own = Endpoint(os.environ[variable].strip().rstrip("/").removesuffix(below) + below, key, variable)
    if not base_url or _unversioned(base_url) == _unversioned(own.url):
        return own
    if from_file:
        reason = "a `base_url` in a file gets no key"
    elif key and origin(base_url) != origin(own.url) and (variable or re.match(issued, key)):
        reason = f"the key is for {origin(own.url)}, and is not sent to {origin(base_url)}"
    else:
        return Endpoint(base_url, key, "base_url")
    return Endpoint(base_url, "", "base_url", f"{reason}; to send {key_variable} there, set {variables[0]} to it")


def _unversioned(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
