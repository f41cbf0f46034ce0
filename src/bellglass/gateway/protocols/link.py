"""What is known about one of the subject's connections, for whichever protocol it turns out to speak."""

import errno
from dataclasses import dataclass
from typing import Any

from bellglass.capture.addresses import LOOPBACK, endpoint
from bellglass.gateway.journal import Journal, Payload
from bellglass.gateway.routing import REFUSE, Route, Router, canonical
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
class Link:
    journal: Journal
    router: Router
    upstream: Upstream
    flow: int
    host: str
    """The name that the subject looked up, or else the address that it connected to."""
    port: int
    route: Route
    tls: bool = False
    sni: str = ""
    problem: OSError | None = None
    """Why the real host cannot be reached."""

    @property
    def target(self) -> Target:
        return Target(self.host, self.port, "any" if self.router.by_policy(self.host).named else "public")

    def route_for(self, *names: str) -> Route:
        """Return the route for traffic that names these hosts. On a shared server, another name is another site."""
        same = _THIS_MACHINE if self.host in _THIS_MACHINE else {self.host}
        agreed = all(canonical(name) in same for name in (self.sni, *names) if name)
        return self.route if agreed or self.route.contained else REFUSE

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
        self.journal.write(
            *(self.flow, payload.time, "send", endpoint(self.host, self.port), outcome),
            flags=route.flags + flags,
            contained=route.contained,
            payload=payload.extents(),
            detail={"bytes": payload.size, **detail},
        )
