"""The gateway as the runner sees it: a thread that serves one sandbox's network."""

import os
import select
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bellglass.capture.gaps import Gaps
from bellglass.gateway.intake import Intake
from bellglass.gateway.journal import Journal
from bellglass.gateway.routing import Router
from bellglass.gateway.service import Service
from bellglass.record.run import Phase
from bellglass.spec.policy import Policy

if TYPE_CHECKING:
    from bellglass.gateway.engine import Engine
    from bellglass.gateway.package_proxy.routes import RegistryMap


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def warm_up() -> None:
    """Load the signing library, the dearest part of a gateway, while the caller waits for its sandbox."""

    def load() -> None:
        import bellglass.gateway.authority  # noqa: F401

    threading.Thread(target=load).start()


class Gateway:
    """Answers, forwards or refuses all that a sandbox sends, and writes it to `raw`.

    Many runs send nothing, so the thread waits in `poll`, and loads the protocols only when something arrives.

    `on_denied(action, resource)` is called on that thread for each refusal. Without `keep_content` there are no
    payloads, no pcap, and no headers or queries in the log, as these may hold real secrets in daily use.

    One that is `beside` another has that one's authority, payloads and pcap, and must be closed first.
    """

    def __init__(
        self,
        listeners: Mapping[str, socket.socket],
        policy: Policy,
        raw: Path,
        gaps: Gaps,
        services: Sequence[Service] = (),
        capture_bytes: int = 4096 << 20,
        *,
        keep_content: bool = True,
        on_denied: Callable[[str, str], None] | None = None,
        resolver: Callable[[str], list[str]] = system_resolver,
        registries: "RegistryMap | None" = None,
        beside: "Gateway | None" = None,
    ) -> None:
        from bellglass.gateway.authority import Authority

        self._policy, self._resolver, self._given_registries = policy, resolver, registries
        self._authority: Authority = beside._authority if beside else Authority()
        self.ca_pem = self._authority.pem
        shared = beside._journal.captures if beside else None
        self._journal: Journal = Journal(raw, gaps, capture_bytes, keep_content, on_denied, shared)
        self._router = Router(policy, services)
        self._intake = Intake(listeners, self._journal)
        if self._router.refuses_addresses:
            self._intake.refuse_addresses()
        self._intake.open_loopback(self._router.opened_loopback)
        self._engine: Engine | None = None
        self._waking = threading.Lock()
        self._alarm = os.eventfd(0)
        self._closed = False
        self.dead = False
        """The gateway has failed, and answers nothing more. The gap is already counted."""
        self._thread = threading.Thread(target=self._serve, name="gateway", daemon=True)

    @property
    def over_limit(self) -> bool:
        return self._journal.over_limit

    @property
    def notes(self) -> list[str]:
        """Return what the record should say beside its gaps."""
        notes = []
        if missed := self._journal.captures.packets_missed:
            notes.append(f"raw/traffic.pcap lacks {missed} packets. The events do not depend on it.")
        if left_out := self._journal.captures.bytes_left_out:
            notes.append(f"raw/traffic.pcap leaves out {left_out} bytes of package downloads. Events have the hashes.")
        return notes

    def start(self) -> None:
        self._thread.start()

    def enter(self, step: int, phase: Phase, *, contained: bool = False, unanswered: Sequence[str] = ()) -> None:
        """Charge what follows to a step. If it is `contained`, the sinkhole answers for every real host."""
        self._router.contained, self._router.unanswered = contained, unanswered
        self._journal.step = step
        self._router.registries = self._registries if phase == "install" and self._policy.network != "none" else None

    def leave(self) -> None:
        """Wait until all that the step sent is in the journal. Its processes must have ended."""
        with self._waking:
            self._wake_if_needed()
        if self._engine and not self.dead:
            self._engine.drain()
        self._intake.count_losses()
        self._router.registries = None
        self._journal.downloads = {}

    def new_flows(self) -> bytes:
        """Return the lines that the log has gained since the last call."""
        return self._journal.new_lines()

    def adopt(self, flows: bytes, shift: int) -> None:
        """Add lines from a gateway beside this one, with `shift` added to their steps."""
        self._journal.adopt(flows, shift)

    def install_settings(self) -> tuple[dict[str, str], dict[str, bytes]]:
        """Return the variables, and the files by path, that point pip, uv, npm and apt at the package proxy."""
        return self._registries.install_settings()

    def close(self) -> None:
        """Finish the journal. The listeners stay their owner's to close."""
        if self._closed:
            return
        try:
            with suppress(OSError):  # The sandbox may have closed its listeners already.
                self.leave()
        finally:
            with self._waking:
                self._closed = True
                os.eventfd_write(self._alarm, 1)
            if self._engine:
                self._engine.stop()
            if self._thread.is_alive():
                self._thread.join()
            os.close(self._alarm)
            self._intake.close()
            self._journal.close()

    @cached_property
    def _registries(self) -> "RegistryMap":
        from bellglass.gateway.package_proxy.registries import host_registries
        from bellglass.gateway.package_proxy.routes import RegistryMap

        return self._given_registries or RegistryMap(host_registries())

    def _serve(self) -> None:
        try:
            waiting = select.poll()
            waiting.register(self._alarm, select.POLLIN)
            for each in self._intake.watched().values():
                waiting.register(each, select.POLLIN)
            while self._engine is None and not (self._closed or self.dead):
                waiting.poll()
                with self._waking:
                    self._wake_if_needed()
            if self._engine:
                self._engine.run()
                if not self._closed:
                    raise RuntimeError("the event loop stopped")
        except BaseException as error:
            self._die(error)

    def _die(self, error: BaseException) -> None:
        self._journal.crashed(error)
        self.dead = True

    def _wake_if_needed(self) -> None:
        """Load the engine if anything has arrived. Either thread may be the first to notice."""
        if self._engine or self._closed or self.dead:
            return
        arrivals = [arrival for name in self._intake.watched() for arrival in self._intake.take(name)]
        if arrivals:
            try:
                from bellglass.gateway.engine import Engine

                self._engine = Engine(self._intake, self._journal, self._router, self._authority, self._resolver)
            except Exception as error:
                self._die(error)
                return
            self._engine.admit_later(arrivals)
            os.eventfd_write(self._alarm, 1)
