"""Work in a process of its own, so that no failure of one run can take the others with it.

It goes out as a pickle through a pipe, which keeps its subject's class and which limits were given, and stores no
secret. A worker runs hostile code, so what comes back is only JSON.
"""

import os
import pickle
import queue
import selectors
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from bellglass.record import codec
from bellglass.sweep.fork_server import REPLY

T = TypeVar("T")
_Server = subprocess.Popen[bytes]
_POLL_SECONDS = 0.1


class WorkerLostError(Exception):
    """The process ended with no answer."""

    def __init__(self, code: int, errors: bytes) -> None:
        super().__init__(f"Bellglass itself ended with code {code}")
        self.said = errors.decode(errors="replace").strip().rpartition("\n")[2][:500]
        """Its last line, which may quote what it was working on."""


class Workers:
    """Any number of threads may give it work. Each gets a fork server, which is kept for the next until `close`."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[_Server] = queue.SimpleQueue()
        self._closed = False

    def run(self, work: Callable[[], T], answer: type[T], stop: threading.Event | None = None) -> T:
        """Return what `work` does. Once `stop` is set, it is interrupted as by Ctrl-C, and waited for."""
        sent = pickle.dumps(pickle.dumps(work))
        server = self._idle_server() or _start_server()
        try:
            code, output, errors = _ask(server, sent, stop or threading.Event())
        except (BrokenPipeError, struct.error):
            errors = server.communicate()[1]
            raise WorkerLostError(server.returncode, errors) from None
        self._idle.put(server)
        if self._closed:
            self.close()
        try:
            result: T = codec.loads(output, answer)
        except ValueError:
            raise WorkerLostError(code, errors) from None
        return result

    def close(self) -> None:
        self._closed = True
        while server := self._idle_server():
            server.communicate()  # It ends with its input.

    def _idle_server(self) -> _Server | None:
        with suppress(queue.Empty):
            while (server := self._idle.get_nowait()).poll() is not None:
                server.communicate()
            return server
        return None


def _start_server() -> _Server:
    # A session of its own keeps the terminal's Ctrl-C away. It ends when this process does.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "bellglass.sweep.fork_server", str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def _ask(server: _Server, sent: bytes, stop: threading.Event) -> tuple[int, bytes, bytes]:
    assert server.stdin and server.stdout
    server.stdin.write(sent)
    server.stdin.flush()
    with selectors.DefaultSelector() as replies:
        replies.register(server.stdout, selectors.EVENT_READ)
        while not (stop.is_set() or replies.select(_POLL_SECONDS)):
            pass
    if stop.is_set():
        server.terminate()
    code, output, errors = REPLY.unpack(server.stdout.read(REPLY.size))
    return code, server.stdout.read(output), server.stdout.read(errors)
