"""Deciding what happens to traffic for a host."""

import re
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from bellglass.capture.addresses import LOOPBACK
from bellglass.gateway.service import Service
from bellglass.record.event import Outcome
from bellglass.spec.policy import Policy

if TYPE_CHECKING:
    from bellglass.gateway.package_proxy.routes import DoorMap

_HOST_NAME = re.compile(r"[a-z0-9_.-]+")


def is_address(host: str) -> bool:
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    except (OSError, ValueError):
        return False
    return True


def canonical(host: str) -> str:
    """Spell a name or an address in one way."""
    if ":" in host and is_address(host):
        return socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, host))
    return host.lower().removesuffix(".")


class Route(Struct, frozen=True):
    kind: Literal["service", "door", "forward", "sinkhole", "refuse"]
    flags: tuple[str, ...] = ()
    named: bool = False
    """The user named this exact host, so it may be at a private address."""
    service: Service | None = None

    @property
    def outcome(self) -> Outcome:
        return "denied" if self.kind == "refuse" else "succeeded"

    @property
    def contained(self) -> bool:
        return self.kind == "sinkhole"


REFUSE = Route("refuse")
OWN_RESOLVER = Route("service", ("gateway",))


class Router:
    def __init__(self, policy: Policy, services: Sequence[Service]) -> None:
        self._policy = policy
        self._services = services
        self._named = {canonical(host.strip("[]")) for host in policy.allow_hosts if not host.startswith("*.")}
        self.door: DoorMap | None = None
        """The install door, while it is open."""

    def route(self, host: str) -> Route:
        for service in self._services:
            if service.serves(host):
                return Route("service", (service.flag,), service=service)
        if self.door and host in self.door.hosts:
            return Route("door", ("install",))
        return self.by_policy(host)

    def by_policy(self, host: str) -> Route:
        if self._policy.network == "none":
            return REFUSE
        if not (_HOST_NAME.fullmatch(host) or is_address(host)):
            # A DNS label may hold any byte, and the host's resolver would stop at a NUL and look up another name.
            return (
                Route("sinkhole") if self._policy.network == "sinkhole" and not self._policy.refuse_others else REFUSE
            )
        if host in self._named or self._policy.allows_host(host):
            return Route("forward", ("allowed",), named=host in self._named)
        if self._policy.refuse_others:
            return REFUSE
        return Route("forward") if self._policy.network == "open" else Route("sinkhole")

    def loopback_name(self, address: str) -> str:
        """Return the name under which the user opened one of the host's loopback addresses."""
        return "localhost" if address not in self._named and "localhost" in self._named else address

    @property
    def opened_loopback(self) -> list[str]:
        """Return the host's loopback addresses that the allow list names."""
        routes = {address: self.by_policy(self.loopback_name(address)) for address in LOOPBACK}
        return [address for address, route in routes.items() if route.named]

    @property
    def refuses_addresses(self) -> bool:
        """Tell whether every connection to a bare address would be refused."""
        if self._policy.network == "none":
            return True
        return self._policy.refuse_others and not any(map(is_address, self._named))
