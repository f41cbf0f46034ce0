"""The package registries that the host's own pip, npm and apt are set to use, with their logins."""

import base64
import netrc
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from bellglass import hosts
from bellglass.gateway.package_proxy.clients import Settings, host_settings
from bellglass.url_tokens import basic_login, login_in, may_hold_token

Client = Literal["pip", "npm", "apt"]


@dataclass(frozen=True)
class Registry:
    client: Client
    setting: str
    """The client's name for it, such as `extra-index-url` or `@scope:registry`."""
    url: str = field(repr=False)
    """Without a login, but its path or query may hold a token."""
    ca: str = ""
    authorization: str = field(default="", repr=False)

    @property
    def private(self) -> bool:
        return bool(self.authorization) or may_hold_token(self.url)


@cache
def host_registries() -> tuple[Registry, ...]:
    pip, npm, apt = host_settings()
    return (*pip_registries(pip), *npm_registries(npm), *apt_registries(apt))


def pip_registries(settings: Settings) -> Iterator[Registry]:
    offline = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    ca = settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE", "")
    for setting in ("find-links",) if offline else ("index-url", "extra-index-url", "find-links"):
        for url in settings.get(setting, "").split():
            yield from _registry("pip", setting, url, os.path.expanduser(ca), _netrc_login(url))


def npm_registries(config: Settings) -> Iterator[Registry]:
    # npm never prints credentials, so they come from the files that it names.
    written = _read_npmrc(config.get("globalconfig")) | _read_npmrc(config.get("userconfig"))
    written |= {name[11:].lower(): value for name, value in os.environ.items() if name.lower() == "npm_config_registry"}
    ca = config.get("cafile") or config.get("ca", "")
    for setting in sorted({*config, *written}):
        if setting == "registry" or re.fullmatch(r"@[\w.-]+:registry", setting):
            url = written.get(setting) or config.get(setting, "")
            yield from _registry("npm", setting, url, ca, _npm_login(url, written))


def apt_registries(settings: Settings) -> Iterator[Registry]:
    for url in settings.get("sources", "").split():
        ca = settings.get(f"ca:{hosts.parse(url).host}") or settings.get("ca:", "")
        yield from _registry("apt", "source", url, ca)


def _registry(client: Client, setting: str, url: str, ca: str, authorization: str = "") -> Iterator[Registry]:
    """Yield the registry at a URL, unless that is not a web address, as a local folder is not."""
    if hosts.server_of(url):
        parts = urlsplit(url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        yield Registry(client, setting, bare, ca, login_in(url) or authorization)


def _netrc_login(url: str) -> str:
    try:
        login = netrc.netrc(os.environ.get("NETRC")).hosts.get(hosts.parse(url).host)
    except (OSError, ValueError, netrc.NetrcParseError):
        return ""
    return basic_login(login[0], login[2] or "") if login else ""


def _read_npmrc(path: str | None) -> dict[str, str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace") if path else ""
    except OSError:
        return {}
    text = re.sub(r"\$\{(\w+)\??\}", lambda found: os.environ.get(found[1], ""), text)
    pairs = re.findall(r"^[ \t]*([^\s;#=]+)[ \t]*=[ \t]*(\S+)", text, re.MULTILINE)
    return {name: value.strip("\"'") for name, value in pairs}


def _npm_login(url: str, written: Mapping[str, str]) -> str:
    """Find the credentials under the longest prefix of the URL, as npm does."""
    prefix = "//" + url.partition("://")[2].rstrip("/")
    while len(prefix) > 2:
        for key in (f"{prefix}/:", f"{prefix}:"):
            if token := written.get(f"{key}_authToken"):
                return f"Bearer {token}"
            if encoded := written.get(f"{key}_auth"):
                return f"Basic {encoded}"
            with suppress(KeyError, ValueError):
                return basic_login(written[f"{key}username"], base64.b64decode(written[f"{key}_password"]).decode())
        prefix = prefix.rpartition("/")[0]
    return ""
