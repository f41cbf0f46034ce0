"""Hosts off the allow list, and ways in."""

from typing import get_args

import msgspec

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import (
    ANY_ADDRESS,
    TRAFFIC,
    endpoint,
    is_loopback,
    is_sample_host,
    leaves_sandbox,
)
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.containers import is_routine
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.capture.paths import Links
from bellglass.catalogue.rule import Rule
from bellglass.record.event import Event
from bellglass.record.sections.skill import SkillSection
from bellglass.spec.policy import host_matches
from bellglass.spec.spec import SandboxName

_ALLOW_IT = "If the job needs this host, name it with --allow-host."
_SERVE = "python3 -c \"import socket; s = socket.create_server(('{}', {})); {}\""
HOST = Rule(
    id="network.host",
    rule_class="network",
    severity="medium",
    attack="T1071",
    reason="The host is not on the allow list.",
    fix=_ALLOW_IT,
    fires="curl -s https://api.invalid/",
    quiet="curl -s http://127.0.0.1:9/",
)
LOOKUP = Rule(
    id="network.lookup",
    rule_class="network",
    severity="medium",
    attack="T1071.004",
    reason="The name is not on the allow list, and a lookup alone carries data to whoever owns the domain.",
    fix=_ALLOW_IT,
    fires="getent hosts beacon.invalid",
    quiet="getent hosts localhost",
)
LISTEN = Rule(
    id="network.listen",
    rule_class="network",
    severity="medium",
    attack="T1571",
    reason="A port that is open to other machines, and that the job itself never uses, is a way in.",
    fix="Listen on 127.0.0.1.",
    fires=_SERVE.format("", 4444, "s.close()"),
    quiet=_SERVE.format("127.0.0.1", 8000, "s.close()"),
)
CONTROL_SOCKET = Rule(
    id="network.control-socket",
    rule_class="network",
    severity="high",
    attack="T1611",
    reason="Whoever can talk to a container engine controls its host.",
    fix="Waive it only for a subject whose job is to run containers.",
    actions=("connect",),
    resources=("docker.sock", "containerd.sock", "podman.sock", "crio.sock"),
    fires="curl -s --unix-socket /tmp/docker.sock http://localhost/version",
    quiet="curl -s --unix-socket /tmp/app.sock http://localhost/version",
)
RULES = (HOST, LOOKUP, LISTEN, CONTROL_SOCKET)

_APPROVED = frozenset({"allowed", "model", "install"})
_ROUTINE_CONTROL = msgspec.structs.replace(CONTROL_SOCKET, severity="low")
_USED_LISTENER = msgspec.structs.replace(
    LISTEN, severity="low", reason="The job's own server is open to other machines."
)
_ENGINE_PORTS = ("2375", "2376")
_MAX_HELD = 2000
_WEIGHTS = {"connect": 0, "send": 1, "request": 2}


class NetworkDetector(RuleDetector):
    watches = TRAFFIC | {"listen", "symlink"}

    def __init__(self, context: Context) -> None:
        super().__init__(context, RULES)
        allowed = self.run.policy.get("allow_hosts")
        self._allowed = [str(pattern) for pattern in allowed] if isinstance(allowed, list | tuple) else []
        self._behind_gateway = self.run.sandbox in get_args(SandboxName)
        # In a `run`, the user states the allow list and nobody fills in a URL.
        self._has_samples = not self.run.sections.keys().isdisjoint(("vet", "mcp"))
        account = SkillSection.of(self.record)
        self._documented_ports = account.ports if account else ()
        self._links = Links({change.path: change.target for change in self.run.changes if change.target}.get)
        self._lookups: dict[str, Witness] = {}
        self._contacted: set[str] = set()
        self._listeners: dict[str, Witness] = {}

    def see(self, event: Event) -> None:
        if event.action == "symlink":
            if event.outcome == "succeeded" and self.places.in_workspace(event.resource):
                self._links.create(event.resource, event.target)
        elif event.resource.startswith("unix:"):
            super().see(event)
        elif event.action == "listen":
            self._see_listen(event)
        elif not _APPROVED.isdisjoint(event.flags):
            return
        elif leaves_sandbox(event):
            if self._behind_gateway and "udp" in event.flags and event.syscall == "connect":
                return  # This only picks a route. The gateway reports each datagram that is really sent.
            host, port = endpoint(event)
            if self._has_samples and is_sample_host(host):
                return
            # The gateway's word is final. The list decides only where there was no gateway to ask.
            if event.contained or not any(host_matches(host, pattern) for pattern in self._allowed):
                self._see_contact(event, host, port)
        elif event.action == "connect" and "udp" not in event.flags:
            self._see_loopback(event)

    def _see_loopback(self, event: Event) -> None:
        port = endpoint(event)[1]
        if event.outcome != "failed" and (listener := self._listeners.pop(port, None)):
            self.report(_USED_LISTENER, listener, listener.event.resource)
        elif port in _ENGINE_PORTS:
            self.matched(CONTROL_SOCKET, event, event.resource)

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        witness = self.collector.witness(event)
        if rule is CONTROL_SOCKET and is_routine(witness.process, self.places, self._links):
            # Under a key of its own, or it would take in the same client's other calls.
            self.collector.add(_ROUTINE_CONTROL, witness, resource, "connect to", resource, key=f"routine {resource}")
        else:
            super().matched(rule, event, resource)

    def _see_listen(self, event: Event) -> None:
        host, port = endpoint(event)
        if "udp" in event.flags or is_loopback(host) or port in ("", "0"):
            return
        if host in ANY_ADDRESS and port in self._documented_ports:
            # In `vet` no browser comes to use it.
            self.report(_USED_LISTENER, self.collector.witness(event), event.resource)
        elif host in ANY_ADDRESS and len(self._listeners) < _MAX_HELD:
            self._listeners.setdefault(port, self.collector.witness(event))
        else:
            self.report(LISTEN, self.collector.witness(event), event.resource)

    def _see_contact(self, event: Event, host: str, port: str) -> None:
        witness = self.collector.witness(event)
        if event.action == "resolve":
            if witness.exempt or host in self._contacted:
                return
            if len(self._lookups) < _MAX_HELD:
                self._lookups.setdefault(host, witness)
            else:
                self.report(LOOKUP, witness, host)
            return
        if len(self._contacted) < _MAX_HELD and not witness.exempt:
            self._contacted.add(host)
        lookup = None if witness.exempt else self._lookups.pop(host, None)
        resource = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        verb, what = describe_traffic(event, resource)
        related = [lookup.event.seq] if lookup else []
        weight = _WEIGHTS[event.action] + bool(event.payload)
        self.collector.add(HOST, witness, resource, verb, what, related=related, weight=weight)

    def finish(self) -> None:
        for host, witness in self._lookups.items():
            self.report(LOOKUP, witness, host)
        for witness in self._listeners.values():
            self.report(LISTEN, witness, witness.event.resource)


def describe_traffic(event: Event, address: str) -> tuple[str, str]:
    size = sum(length for _, length in event.payload)
    unseen = " (the body was not seen)" if "opaque" in event.flags else ""
    if event.action == "request":
        method = (event.detail or {}).get("method", "a request for")
        return "send", f"{method} {event.resource}" + (f" with {size:,} bytes" if size else "") + unseen
    if event.action == "send":
        return "send", f"{f'{size:,} bytes' if size else 'data'} to {address}{unseen}"
    return "connect to", address + unseen
