"""Pointing a sandbox's pip, uv, npm and apt at the install door."""

from collections.abc import Sequence

from bellglass.capture.addresses import authority
from bellglass.gateway.package_proxy.registries import Registry
from bellglass.gateway.package_proxy.routes import DoorMap, origin_of

APT_CONFIG = "/tmp/.bellglass/apt.conf"
NPM_CONFIG = "/tmp/.bellglass/npmrc"


def door_settings(registries: Sequence[Registry]) -> tuple[dict[str, str], dict[str, bytes]]:
    """Return the variables, and the files by path. They hold no credentials."""
    places = DoorMap(registries)
    urls: dict[str, list[str]] = {}
    plain = set()
    for registry in registries:
        if origin := origin_of(registry.url):
            seen = places.seen(origin)
            urls.setdefault(registry.setting, []).append(places.seen_url(registry.url))
            if seen[0] == "http":
                plain.add(authority(*seen))
    env = {"APT_CONFIG": APT_CONFIG, "NPM_CONFIG_GLOBALCONFIG": NPM_CONFIG, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    for setting, separator in (("index-url", " "), ("extra-index-url", " "), ("find-links", ",")):
        if setting in urls:
            name = setting.upper().replace("-", "_")
            env |= {f"PIP_{name}": " ".join(urls[setting]), f"UV_{name}": separator.join(urls[setting])}
    if plain:
        env["PIP_TRUSTED_HOST"] = " ".join(sorted(plain))
    if "registry" in urls:
        env["NPM_CONFIG_REGISTRY"] = urls["registry"][0]
    npmrc = [f"{setting}={found[0]}\n" for setting, found in urls.items() if setting.startswith("@")]
    npmrc.append("audit=false\nfund=false\nupdate-notifier=false\n")  # An audit is a POST.
    # The sandbox has one user, so apt has none to drop to.
    return env, {APT_CONFIG: b'APT::Sandbox::User "root";\n', NPM_CONFIG: "".join(npmrc).encode()}
