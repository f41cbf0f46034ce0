"""What the user's registries list for a package at this moment."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from bellglass.gateway.package_proxy.registries import Registry
from bellglass.scratch import scratch_folder
from bellglass.subjects.sources.download import download

_ACCEPT = {"npm": "application/vnd.npm.install-v1+json, application/json;q=0.8", "pip": "text/html"}


def current_listing(name: str, registries: Sequence[Registry]) -> bytes:
    """Return the page of its releases and their hashes. It is empty unless one registry alone decides."""
    scoped = [one for one in registries if one.setting == f"{name.partition('/')[0]}:registry"]
    deciding = scoped or [one for one in registries if not one.setting.startswith("@")]
    # Among several indexes, uv and pip do not choose alike.
    if [one.setting.rpartition(":")[2] for one in deciding] not in (["registry"], ["index-url"]):
        return b""
    (registry,) = deciding
    parts, page = urlsplit(registry.url), name.replace("/", "%2f") if registry.client == "npm" else f"{name}/"
    url = parts._replace(path=f"{parts.path.rstrip('/')}/{page}").geturl()
    login = {"authorization": registry.authorization} if registry.authorization else {}
    with scratch_folder() as scratch:
        found = download(url, scratch / "page", name, {"accept": _ACCEPT[registry.client], **login}, registry.ca)
        return (scratch / "page").read_bytes() if found else b""
