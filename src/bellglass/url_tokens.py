"""What in a URL may be a login or a token. Cloudsmith, Gemfury, MyGet and others keep theirs in the path."""

import base64
import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

# A token can look like anything, so only the words of the usual layouts count as public.
_PUBLIC_PATH = re.compile(
    r"(/(\+?simple|pypi|npm|apt|web|root|api|repository|artifactory|packages|(debian|ubuntu)(-security|-ports)?))*/?"
)
_TOKEN = re.compile(r"(?=.*[\dA-Z]).{8,}|.{20,}")


def may_hold_token(url: str) -> bool:
    """Say whether the path or query of a URL must stay on the host."""
    rest = re.sub(r"^\w+://[^/?#]*", "", url)
    return not _PUBLIC_PATH.fullmatch(rest)


def likely_tokens(url: str) -> set[str]:
    """Return the parts of a URL that are no ordinary word, and so can be removed from any text, in each spelling."""
    parts = urlsplit(url)
    values = [value or name for name, value in parse_qsl(parts.query, keep_blank_values=True)]
    found = filter(_TOKEN.fullmatch, (*map(unquote, parts.path.split("/")), *values))
    return {form for token in found for form in (token, quote(token), quote(token, safe=""))}


def login_in(url: str) -> str:
    """Return the `Authorization` value for the user and password in a URL, or nothing."""
    parts = urlsplit(url)
    return basic_login(unquote(parts.username), unquote(parts.password or "")) if parts.username else ""


def basic_login(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
