"""One start of an MCP server in a session: it is run, talked to, and asked to exit."""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import replace

import msgspec
from mcp.shared.exceptions import ConnectionClosedError

from bellglass import hosts
from bellglass.errors import BellglassError
from bellglass.record.run import StepResult
from bellglass.record.sections.mcp import NO_ANSWER
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.namespace.bubblewrap import NamespaceSandbox
from bellglass.sandbox.namespace.loopback import Loopback
from bellglass.subjects.mcp.client.answers import describe
from bellglass.subjects.mcp.client.client import Client
from bellglass.subjects.mcp.client.http import Http
from bellglass.subjects.mcp.client.stdio import Pipes
from bellglass.subjects.mcp.config import Server

_EXIT_SECONDS = 4.0
_HTTP_EXIT_SECONDS = 0.2

# The SDK logs what a server sent, unescaped and with tracebacks. The record has it all.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class ServerProcess:
    def __init__(self, session: Session, client: Client, server: Server, call_timeout: float) -> None:
        self._session, self._client, self._url, self._call_timeout = session, client, server.url, call_timeout
        self._http: Http | None = None
        if isinstance(session.sandbox, NamespaceSandbox):
            self._http = Http(Loopback(session.sandbox.namespaces), server.headers)
        elif server.url:
            raise BellglassError("An HTTP server can be vetted only in the namespace sandbox", "Leave out --sandbox")
        self._stopping = False
        self.transport, self.port = "stdio", 0

    async def run(self, step: Step, wait: float | None = None) -> StepResult:
        """Run the server to its end, and add whatever went wrong to the client's problems.

        `wait` is how long it may go on once the client has left, if not as long as clients allow.
        """
        client, pipes = self._client, Pipes()
        step = replace(step, stdin=pipes.stdin, stdout=pipes.hear, stop=lambda: self._stopping, must_succeed=False)
        client.begin("start-up")
        server = asyncio.create_task(asyncio.to_thread(self._session.run, step))
        server.add_done_callback(lambda _: pipes.hear_end())
        talk = asyncio.create_task(self._talk(pipes))
        try:
            await asyncio.wait([server, talk], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([talk], timeout=_EXIT_SECONDS)
            failure = talk.exception() if talk.done() else ConnectionResetError()
            talk.cancel()
            await asyncio.wait([talk])
            doing = client.doing
            if not failure:
                client.begin("shutdown")
            pipes.hang_up()
            usual = _EXIT_SECONDS if self.transport == "stdio" else _HTTP_EXIT_SECONDS
            await asyncio.wait([server], timeout=wait or usual)
        finally:
            self._stopping = not server.done()
            await asyncio.wait([server])
            os.close(pipes.stdin)
            client.begin("")
        result = server.result()
        if self._stopping and result.ending == "interrupted":
            # Clients end a server that outstays its input in just this way. It is not the user's Ctrl-C.
            result = self._session.steps[-1] = msgspec.structs.replace(result, ending="signalled")
        if self.transport == "stdio":
            client.problems += await pipes.problems()
            client.notes += pipes.notes()
        if result.survivors:
            client.problems.append("the server left processes running, which were ended before they could act")
        if failure or result.ending not in ("exited", "signalled"):
            client.problems.append(self._explain(failure, doing, result))
        return result

    async def _talk(self, pipes: Pipes) -> None:
        """Talk over stdio or HTTP, whichever the server answers on first."""

        async def over_stdio() -> None:
            async with pipes.streams() as streams:
                await self._client.talk(streams, connected=lambda: choose(tasks[0]))

        async def over_http(http: Http) -> None:
            if self._url:
                self.transport = "http"
                await asyncio.wait_for(http.wait_for(self._url), self._call_timeout)
            async with http.connection(self._url) as connection:
                choose(tasks[-1])
                self.transport, self.port = connection.transport, hosts.parse(connection.url).port or 0
                await self._client.talk(connection.streams)

        def choose(winner: asyncio.Task[None]) -> None:
            for task in waiting - {winner}:
                waiting.remove(task)
                task.cancel()

        talks = [*([] if self._url else [over_stdio()]), *([over_http(self._http)] if self._http else [])]
        tasks = [asyncio.create_task(talk) for talk in talks]
        waiting = set(tasks)
        try:
            while not any(task.done() for task in waiting):
                await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            next(task for task in tasks if task in waiting and task.done()).result()
        finally:
            for task in tasks:
                task.cancel()
                with suppress(asyncio.CancelledError, Exception):
                    await task

    def _explain(self, failure: BaseException | None, doing: str, result: StepResult) -> str:
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        said = " ".join(self._session.output(result, "stderr").strip().rpartition("\n")[2].split())[:200]
        if result.ending == "unstarted":
            return f"the server could not start: {said}"
        if result.ending == "interrupted":
            return f"the run was interrupted during {doing}"
        if result.ending in ("timeout", "limit"):
            by_budget = result.ending == "timeout" and result.ended - result.started < self._session.spec.limits.timeout
            return f"the server was stopped at the limit `{'budget' if by_budget else result.limit}` during {doing}"
        if isinstance(failure, TimeoutError):
            return f"{NO_ANSWER} {self._call_timeout:g} s during {doing}"
        lost = isinstance(failure, ConnectionClosedError | ConnectionResetError) or self.transport != "stdio"
        if failure and not (lost and result.ending == "exited"):
            return f"the connection broke down during {doing}: {describe(failure)}"
        ending = f"exit code {result.exit_code}" if result.ending == "exited" else result.ending
        return f"the server ended during {doing} ({ending}){said and ': '}{said}"
