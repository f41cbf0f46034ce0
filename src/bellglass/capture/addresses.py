"""The addresses of a sandbox's network, as `sandbox/namespace/wiring.py` sets them up."""

RESOLVER = "198.18.0.1"
OWN = ("198.18.0.2", "fd62:656c:6c00::2")
STAND_IN_PREFIX = "29.19."
STAND_IN_PREFIX6 = "3000:19::"
_EARLIER_PREFIXES = ("198.19.", "2001:2::")
"""What stood in for names in older records."""
LOOPBACK = ("127.0.0.1", "::1")
"""TCP to these reaches the gateway if the user named them, and the subject has no server on that port."""


def stand_in(number: int, ipv6: bool) -> str:
    return f"{STAND_IN_PREFIX6}{number:x}" if ipv6 else f"{STAND_IN_PREFIX}{number >> 8}.{number & 255}"


def stand_in_number(address: str) -> int | None:
    """Return the number of the name that an address of either family stands in for."""
    # Negative, so that today such an address is never taken for a name that was looked up.
    if earlier := _number(address, *_EARLIER_PREFIXES):
        return -earlier
    return _number(address, STAND_IN_PREFIX, STAND_IN_PREFIX6)


def _number(address: str, prefix: str, prefix6: str) -> int | None:
    try:
        if address.startswith(prefix6):
            return int(address.removeprefix(prefix6) or "0", 16)
        if address.startswith(prefix):
            high, low = address.removeprefix(prefix).split(".")
            return int(high) << 8 | int(low)
    except ValueError:
        pass
    return None


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def authority(scheme: str, host: str, port: int) -> str:
    return endpoint(host, port).removesuffix(":443" if scheme == "https" else ":80")


def split_endpoint(text: str) -> tuple[str, int | None]:
    """Split `host:port`, `[host]:port` or a bare host. An IPv4 address in IPv6 form becomes plain IPv4."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and (":" not in host or host[-1] == "]")):
        host, port = text, ""
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    if host.startswith("::ffff:") and "." in host:
        host = host.removeprefix("::ffff:")
    return host, int(port) if port else None


def is_own(address: str) -> bool:
    """Tell whether an address is the sandbox's own."""
    return address.startswith("127.") or address in ("::1", "0.0.0.0", "::", *OWN)
