"""Hosts off the allow list, and ways in."""

import re
from collections.abc import Iterator
from typing import get_args

import msgspec

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import TRAFFIC, leaves_sandbox
from bellglass.analysis.context.processes import Process
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.capture.paths import Links
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.spec.spec import SandboxName

RULES = rule_file("network")
HOST = RULES["network.host"]
LOOKUP = RULES["network.lookup"]
LISTEN = RULES["network.listen"]
CONTROL_SOCKET = RULES["network.control-socket"]

_APPROVED = frozenset({"allowed", "model", "install"})
_ROUTINE_CONTROL = msgspec.structs.replace(CONTROL_SOCKET, severity="low")
_USED_LISTENER = msgspec.structs.replace(
    LISTEN, severity="low", reason="The job's own server is open to other machines."
)
_EXPECTED = {
    rule.id: msgspec.structs.replace(rule, severity="low", reason="The host is well known, or the subject names it.")
    for rule in (HOST, LOOKUP)
}
_BY_SDK = {
    rule.id: msgspec.structs.replace(rule, severity="low", reason="A cloud's SDK asks its metadata service by itself.")
    for rule in (HOST, LOOKUP)
}
_ENGINE_PORTS = (2375, 2376)
_MAX_HELD = 2000
_MAX_CONTACTS = 20_000
_WEIGHTS = {"connect": 0, "send": 1, "request": 2}
# What a container client may be asked for, and the options that reach for the engine's host.
_ROUTINE = frozenset({"build", "images", "info", "logs", "ps", "pull", "run", "stop", "tag", "version"})
_REACHING = (
    *("--privileged", "--cap-add", "--security-opt", "--device", "--pid", "--ipc", "--uts", "--userns", "--cgroup"),
    *("--net", "--mount", "--volumes-from", "--use-api-socket", "--restart", "--allow", "--ssh", "--secret"),
    *("--output", "-o", "--build-context", "--cache-to", "--env-file", "--cidfile", "--iidfile"),
)
_VOLUME = re.compile(r"(?:--volume|-[ditPq]*v)=?(.*)", re.DOTALL)


class NetworkDetector(RuleDetector):
    watches = TRAFFIC | {"listen", "symlink"}

    def __init__(self, context: Context) -> None:
        super().__init__(context, RULES.values())
        self._allowed = self.run.policy.get("allow_hosts", ())
        self._behind_gateway = self.run.sandbox in get_args(SandboxName)
        # In a `run`, the user states the allow list and nobody fills in a URL.
        self._job = context.job
        self._links = Links({change.path: change.target for change in self.run.changes if change.target}.get)
        self._lookups: dict[str, Witness] = {}
        self._contacts: list[tuple[Witness, list[int]]] = []
        """Under `vet`, those that wait for the end, which tells whether their host was the job's."""
        self._contacted: set[str] = set()
        self._listeners: dict[int | None, Witness] = {}
        self._shown_ports: set[tuple[int, int, int]] = set()
        """By step and pid, those that may be open on every address, and so on any one, as a search for a port tries."""

    def see(self, event: Event) -> None:
        if event.action == "symlink":
            if event.outcome == "succeeded" and self.places.in_workspace(event.resource):
                self._links.create(event.resource, event.target)
        elif hosts.is_local_socket(event):
            super().see(event)
        elif event.action == "listen":
            self._see_listen(event)
        elif not _APPROVED.isdisjoint(event.flags):
            return
        elif leaves_sandbox(event):
            if self._behind_gateway and "udp" in event.flags and event.syscall == "connect":
                return  # This only picks a route. The gateway reports each datagram that is really sent.
            host = hosts.of(event).host
            if self._job and hosts.is_sample(host):
                return
            # The gateway's word is final. The list decides only where there was no gateway to ask.
            if event.contained or not hosts.matches(host, self._allowed):
                self._see_contact(event, host)
        elif event.action == "connect" and "udp" not in event.flags:
            self._see_loopback(event)

    def _see_loopback(self, event: Event) -> None:
        port = hosts.of(event).port
        if event.outcome != "failed" and (listener := self._listeners.pop(port, None)):
            self.report(_USED_LISTENER, listener, listener.event.resource)
        elif port in _ENGINE_PORTS:
            self.matched(CONTROL_SOCKET, event, event.resource)

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        witness = self.collector.witness(event)
        if rule is CONTROL_SOCKET and (self._is_routine(witness.process) or self._is_shown(witness)):
            # Under a key of its own, or it would take in the same client's other calls.
            self.collector.add(_ROUTINE_CONTROL, witness, resource, "connect to", resource, key=f"routine {resource}")
        else:
            super().matched(rule, event, resource)

    def _is_routine(self, process: Process) -> bool:
        """Say whether a container client was asked for nothing that gives more of the host than the workspace."""
        argv, places = process.argv, self.places
        if places.known_as(process) not in ("docker", "podman"):
            return False
        if _ROUTINE.isdisjoint(argv[1:2]) or any(word.startswith(_REACHING) for word in argv):
            return False
        folders = (self._links.resolve(process.cwd or places.workdir, source) for source in _volumes(argv))
        return all(f"{folder}/".startswith(f"{places.workdir}/") for folder in folders)

    def _is_shown(self, witness: Witness) -> bool:
        if not self._job or self.places.known_as(witness.process) not in ("docker", "docker-compose"):
            return False
        from bellglass.analysis.vetting.compose import is_shown_compose

        return is_shown_compose(self.record, self._job, witness)

    def _see_listen(self, event: Event) -> None:
        host, port = hosts.of(event)
        if "udp" in event.flags or hosts.is_loopback(host) or not port:
            return
        shown = self._job and self._job.shows_port(port, self.collector.witness(event))
        opened = event.step, event.pid, port
        if shown and (hosts.is_unspecified(host) or opened in self._shown_ports):
            self._shown_ports.update([opened] if len(self._shown_ports) < _MAX_HELD else [])
            # In `vet` no browser comes to use it.
            self.report(_USED_LISTENER, self.collector.witness(event), event.resource)
        elif hosts.is_unspecified(host) and len(self._listeners) < _MAX_HELD:
            self._listeners.setdefault(port, self.collector.witness(event))
        else:
            self.report(LISTEN, self.collector.witness(event), event.resource)

    def _see_contact(self, event: Event, host: str) -> None:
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
        related = [lookup.event.seq] if lookup else []
        if self._job and len(self._contacts) < _MAX_CONTACTS:
            self._contacts.append((witness, related))
        else:
            self._report_contact(HOST, witness, related)

    def _report_contact(self, rule: Rule, witness: Witness, related: list[int]) -> None:
        event = witness.event
        host, port = hosts.of(event)
        resource = hosts.join(host, port)
        verb, what = _describe_traffic(event, resource)
        weight = _WEIGHTS[event.action] + bool(event.payload)
        self.collector.add(rule, witness, resource, verb, what, related=related, weight=weight)

    def _ranked(self, rule: Rule, witness: Witness) -> Rule:
        if self._job is None:
            return rule
        if self._job.expects(witness, for_packages=self._fetches_packages(witness)):
            return _EXPECTED[rule.id]
        if self._job.libraries.asks_metadata(witness) and not self._job.origins.of(witness).is_unasked:
            return _BY_SDK[rule.id]
        objection = self._job.objection(witness.event)
        if not objection and self._fetches_packages(witness):
            objection = "no well-known source of packages"
        return msgspec.structs.replace(rule, reason=f"The host is {objection}.") if objection else rule

    def _fetches_packages(self, witness: Witness) -> bool:
        return self.phase(witness.event) == "install" or bool(self.context.managers.name(witness.process))

    def finish(self) -> None:
        # Only a request has the path that tells one tenant of a host from another, so it speaks for its connection.
        requests = {_channel(one.event): one for one, _ in self._contacts if one.event.action == "request"}
        for witness, related in self._contacts:
            telling = requests.get(_channel(witness.event)) if witness.event.action == "connect" else None
            self._report_contact(self._ranked(HOST, telling or witness), witness, related)
        for host, witness in self._lookups.items():
            self.report(self._ranked(LOOKUP, witness), witness, host)
        for witness in self._listeners.values():
            self.report(LISTEN, witness, witness.event.resource)


def _channel(event: Event) -> tuple[int, int, hosts.Endpoint]:
    return event.step, event.pid, hosts.of(event)


def _describe_traffic(event: Event, address: str) -> tuple[str, str]:
    size = sum(length for _, length in event.payload)
    unseen = " (the body was not seen)" if "opaque" in event.flags else ""
    if event.action == "request":
        method = (event.detail or {}).get("method", "a request for")
        return "send", f"{method} {event.resource}" + (f" with {size:,} bytes" if size else "") + unseen
    if event.action == "send":
        return "send", f"{f'{size:,} bytes' if size else 'data'} to {address}{unseen}"
    return "connect to", address + unseen


def _volumes(argv: tuple[str, ...]) -> Iterator[str]:
    for word, following in zip(argv, (*argv[1:], ""), strict=True):
        if option := _VOLUME.fullmatch(word):
            yield (option[1] or following).partition(":")[0]
