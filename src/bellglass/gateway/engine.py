"""The gateway's event loop: it hands arrivals to their protocols, and drains them at the end of a step."""

import asyncio
import resource
import threading
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial

from bellglass.gateway.authority import Authority
from bellglass.gateway.intake import Arrival, Intake
from bellglass.gateway.journal import Journal
from bellglass.gateway.protocols.connection import Connection, server_context
from bellglass.gateway.protocols.datagrams import Datagrams
from bellglass.gateway.protocols.dns import Names
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.routing import Router
from bellglass.gateway.upstream.connect import Resolver, Upstream

MOST_CONNECTIONS = 512
MOST_WAITING = 4096
"""Connections that are made but not yet served. Further ones are not answered until there is room."""
GRACE_SECONDS = 1.0
"""How long a real host gets to answer a subject that has ended."""
DRAIN_SECONDS = 60.0
_CHECKS = 10


class Engine:
    def __init__(
        self, intake: Intake, journal: Journal, router: Router, authority: Authority, resolver: Resolver
    ) -> None:
        self._intake, self._journal, self._router, self._resolver = intake, journal, router, resolver
        self._names = Names(journal, router)
        self._datagrams = Datagrams(intake, journal, self._names, self._new_flow)
        self._contexts = lru_cache(256)(partial(server_context, authority))
        self._connections: set[Connection] = set()
        self._waiting: deque[Arrival] = deque()
        self._most = min(MOST_CONNECTIONS, max(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, 8))
        self._paused: set[str] = set()
        self._ended = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: journal.crashed(context.get("exception") or RuntimeError()))
        for name, source in intake.watched().items():
            self._loop.add_reader(source, self._take, name)

    def admit_later(self, arrivals: list[Arrival]) -> None:
        self._loop.call_soon_threadsafe(self._admit, arrivals)

    def run(self) -> None:
        try:
            self._loop.run_forever()
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        finally:
            self._ended.set()
            self._loop.close()

    def drain(self) -> None:
        """From another thread: wait until all that was sent is recorded."""
        if self._ended.is_set():
            return
        draining = asyncio.run_coroutine_threadsafe(self._drain(), self._loop)
        try:
            draining.result(DRAIN_SECONDS + 10)
        except Exception as error:
            self._journal.crashed(error)

    def stop(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _take(self, name: str) -> int:
        room = self._room_to_wait() if self._intake.connects(name) else 64
        if room <= 0:
            self._paused.add(name)
            self._loop.remove_reader(self._intake.watched()[name])
            return 0
        arrivals = self._intake.take(name, min(room, 64))
        self._admit(arrivals)
        return len(arrivals)

    def _room_to_wait(self) -> int:
        """Those that wait may take an eighth of our descriptors. The soft limit is often 1,024, so it grows."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self._waiting) >= soft // 8 and soft < hard:
            soft = min(2 * soft, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return min(MOST_WAITING, soft // 8) - len(self._waiting)

    def _admit(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            try:
                if arrival.connection and len(self._connections) >= self._most:
                    self._waiting.append(arrival)
                elif arrival.connection:
                    connection = Connection(arrival, self._new_flow(arrival), self._names, self._contexts)
                    self._connections.add(connection)
                    connection.finished.add_done_callback(partial(self._release, connection))
                else:
                    self._datagrams.receive(arrival)
            except Exception as error:
                self._journal.crashed(error)

    def _new_flow(self, arrival: Arrival) -> Flow:
        host, port = self._names.host_at(arrival.destination[0]), arrival.destination[1]
        number, route = self._journal.new_flow(), self._router.route(host)
        ends = arrival.source, arrival.destination
        return Flow(self._journal, self._router, Upstream(self._resolver), number, host, port, route, ends)

    def _release(self, connection: Connection, _: object) -> None:
        self._connections.remove(connection)
        if self._waiting:
            self._admit([self._waiting.popleft()])
        while self._paused:
            name = self._paused.pop()
            self._loop.add_reader(self._intake.watched()[name], self._take, name)

    async def _drain(self) -> None:
        """Let connections run to their end. Of one that is stuck, give up first on answering, then on reading."""
        deadline = time.monotonic() + DRAIN_SECONDS
        stalls = 0
        while time.monotonic() < deadline:
            taken = sum(self._take(name) for name in self._intake.watched())
            tasks = {connection.finished for connection in self._connections} | self._datagrams.dialling
            if not tasks and not taken and not self._intake.pending():
                break
            received = {connection: connection.stream.received for connection in self._connections}
            if not tasks:
                await asyncio.sleep(0)
                continue
            done, _ = await asyncio.wait(tasks, timeout=GRACE_SECONDS / _CHECKS)
            moving = done or any(connection.stream.received != before for connection, before in received.items())
            stalls = 0 if moving else stalls + 1
            if stalls >= _CHECKS:
                self._give_up()
                stalls = 0
        else:
            self._journal.gaps.add("traffic-lost", "traffic was still arriving long after its step had ended")
            self._give_up()
        self._datagrams.forget()

    def _give_up(self) -> None:
        for task in self._datagrams.dialling:
            task.cancel()
        for connection in self._connections:
            connection.give_up()
