"""The addresses of a sandbox's network, as `sandbox/outer/routing.py` sets them up."""

from bellglass import hosts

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


def is_own(address: str) -> bool:
    """Tell whether an address is the sandbox's own."""
    return (hosts.is_address(address) and hosts.is_local(address)) or address in OWN
