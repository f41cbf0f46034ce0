"""A TCP connection, or one socket's datagrams to one place: where it leads, and how it is recorded."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bellglass import hosts
from bellglass.capture.addresses import LOOPBACK
from bellglass.gateway.intake import Arrival
from bellglass.gateway.journal import Journal, Payload
from bellglass.gateway.packets import Address, direction
from bellglass.gateway.routing import REFUSE, Route, Router
from bellglass.gateway.upstream.connect import Forbidden, Target, Upstream
from bellglass.record.event import Outcome

_THIS_MACHINE = {"localhost", *LOOPBACK}


def failure(error: OSError) -> tuple[Outcome, str, str]:
    """Return the outcome, the error name and the reason with which to record a host that was not reached."""
    if isinstance(error, Forbidden):
        return "denied", "", str(error)
    if isinstance(error, TimeoutError):
        return "failed", "ETIMEDOUT", "the host did not answer in time"
    if isinstance(error, ConnectionError) and error.errno:
        return "failed", errno.errorcode[error.errno], "the host refused or dropped the connection"
    if problem := getattr(error, "verify_message", None):
        return "failed", "", f"the host's certificate was not accepted: {problem}"
    return "failed", "", error.strerror or str(error)


@dataclass
class Flow:
    journal: Journal
    router: Router
    upstream: Upstream
    number: int
    host: str
    """The name that the subject looked up, or else the address that it connected to."""
    port: int
    route: Route
    ends: tuple[Address, Address] = (("::", 0), ("::", 0))
    """Where the subject's packets are from and for."""
    tls: bool = False
    sni: str = ""
    problem: OSError | None = None
    """Why the real host cannot be reached."""

    @property
    def target(self) -> Target:
        return Target(self.host, self.port, "machine" if self.router.by_policy(self.host).named else "public", self.tls)

    def route_for(self, *names: str) -> Route:
        """Return the route for traffic that names these hosts. On a shared server, another name is another site."""
        same = _THIS_MACHINE if self.host in _THIS_MACHINE else {self.host}
        agreed = all(hosts.canonical(name) in same for name in (self.sni, *names) if name)
        return self.route if agreed or self.route.contained else REFUSE

    def leave_answers_out(self) -> None:
        """From now on, keep only the headers of the packets that go to the subject."""
        self.journal.downloads.setdefault(direction(self.ends[1], self.ends[0]), time.time())

    def record(self, route: Route, action: str, at: float, outcome: Outcome, *flags: str, **fields: Any) -> None:
        fields |= {"flags": route.flags + flags, "contained": route.contained}
        self.journal.write(self.number, at, action, hosts.join(self.host, self.port), outcome, **fields)

    def record_connect(self, route: Route, arrival: Arrival, outcome: Outcome, *flags: str, **fields: Any) -> None:
        fields["detail"] = {"address": arrival.destination[0], **fields.get("detail", {})}
        fields |= {"destination": hosts.join(*arrival.destination), "inode": arrival.inode}
        self.record(route, "connect", arrival.time, outcome, *flags, **fields)

    def record_send(self, payload: Payload, delivered: bool, *flags: str, **detail: Any) -> None:
        """Record bytes that are not an HTTP request, if there were any. All that reaches the sinkhole is delivered."""
        if not payload.size:
            return
        route = self.route_for()
        outcome: Outcome = "denied"
        if delivered or route.contained:
            outcome = "succeeded"
        elif route.kind == "forward":
            outcome = failure(self.problem)[0] if self.problem else "failed"
        detail = {"bytes": payload.size, **detail}
        self.record(route, "send", payload.time, outcome, *flags, payload=payload.extents(), detail=detail)

    @contextmanager
    def undelivered(self, *flags: str, **detail: str) -> Iterator[Payload]:
        """Collect bytes that reach no real host, and record them whatever happens."""
        payload = Payload(self.journal)
        try:
            yield payload
        finally:
            self.record_send(payload, False, *flags, **detail)
