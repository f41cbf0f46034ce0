"""Pointing a sandbox's pip, uv, npm and apt at the package proxy."""

from bellglass import hosts
from bellglass.gateway.package_proxy.routes import RegistryMap

APT_CONFIG = "/tmp/.bellglass/apt.conf"
NPM_CONFIG = "/tmp/.bellglass/npmrc"


def install_settings(routes: RegistryMap) -> tuple[dict[str, str], dict[str, bytes]]:
    """Return the variables, and the files by path. They hold no credentials."""
    urls: dict[str, list[str]] = {}
    for registry in routes.registries:
        urls.setdefault(registry.setting, []).append(routes.seen_url(registry.url))
    servers = (hosts.server_of(url) for found in urls.values() for url in found)
    env = {"APT_CONFIG": APT_CONFIG, "NPM_CONFIG_GLOBALCONFIG": NPM_CONFIG, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    for setting, separator in (("index-url", " "), ("extra-index-url", " "), ("find-links", ",")):
        if setting in urls:
            name = setting.upper().replace("-", "_")
            env |= {f"PIP_{name}": " ".join(urls[setting]), f"UV_{name}": separator.join(urls[setting])}
    if plain := {server.authority for server in servers if server and server.scheme == "http"}:
        env["PIP_TRUSTED_HOST"] = " ".join(sorted(plain))
    if "registry" in urls:
        env["NPM_CONFIG_REGISTRY"] = urls["registry"][0]
    npmrc = [f"{setting}={found[0]}\n" for setting, found in urls.items() if setting.startswith("@")]
    npmrc.append("audit=false\nfund=false\nupdate-notifier=false\n")  # An audit is a POST.
    # The sandbox has one user, so apt has none to drop to.
    return env, {APT_CONFIG: b'APT::Sandbox::User "root";\n', NPM_CONFIG: "".join(npmrc).encode()}
