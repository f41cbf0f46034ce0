"""The host's end of the line to a guest. Whatever comes down it is hostile: it is bounded in size, shape and time."""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from bellglass.record import codec
from bellglass.sandbox.vm.guest.frames import CHUNK, Decoder, Frame, Kind

T = TypeVar("T")
PATIENCE = 180.0
"""Seconds for one answer. Under software emulation on a busy host, a boot can take a good part of this."""
_STREAMED = frozenset({Kind.STDOUT, Kind.STDERR, Kind.AUDIT, Kind.FED, Kind.EXIT})


class GuestFault(Exception):
    """The guest has gone, hangs, or broke the protocol. It is of no more use."""


class GuestError(OSError):
    """The guest says that a request failed."""


class _Failure(msgspec.Struct):
    errno: int
    reason: str
    path: str


class _Reply(msgspec.Struct):
    result: Any = None
    error: _Failure | None = None


def decode(head: bytes, kind: type[T] | Any) -> T:
    try:
        return codec.loads(head, kind)
    except ValueError:
        raise GuestFault("it sent a message of the wrong shape") from None


class Channel:
    def __init__(self, line: socket.socket, budget: float) -> None:
        """`budget` is the seconds that all answers together may take, so that a slow drip of them ends too."""
        self._line = line
        self._budget = budget
        self._fault = ""
        self._asking, self._sending = threading.Lock(), threading.Lock()
        self._replies: queue.Queue[Frame | None] = queue.Queue()
        self._stream: queue.Queue[Frame] = queue.Queue(16)
        self._awaited = False
        line.settimeout(PATIENCE)
        self._reader = threading.Thread(target=self._read, name="guest", daemon=True)
        self._reader.start()

    def ask(self, op: str, kind: type[T] | Any = None, body: bytes = b"", /, **arguments: object) -> T:
        """Return the guest's answer as a `kind`. Raises `GuestError` if it says that it failed."""
        with self._asking:
            started = time.monotonic()
            self._awaited = True
            self.send(Frame(Kind.REQUEST, codec.dumps({"op": op, **arguments}), body))
            try:
                frame = self._replies.get(timeout=max(0, min(PATIENCE, self._budget)))
            except queue.Empty:
                frame = None
            self._budget -= time.monotonic() - started
        if frame is None:
            raise self._fail("it stopped answering")
        reply: _Reply = decode(frame.head, _Reply)
        if reply.error:
            raise GuestError(reply.error.errno, reply.error.reason[:200], reply.error.path[:4096])
        try:
            return msgspec.convert(frame.body if kind is bytes else reply.result, kind)
        except (msgspec.ValidationError, UnicodeError):
            raise self._fail("it sent a message of the wrong shape") from None

    def send(self, frame: Frame) -> None:
        if self._fault:
            raise GuestFault(self._fault)
        try:
            with self._sending:
                self._line.sendall(frame.encode())
        except OSError as error:
            raise self._fail("it stopped reading" if isinstance(error, TimeoutError) else "it went away") from None

    def offer(self, frame: Frame) -> None:
        """Send, leaving a fault for `next` to raise once it has returned all that the guest did send."""
        with suppress(GuestFault):
            self.send(frame)

    def next(self, timeout: float) -> Frame | None:
        """Return what the running command sent next. All that came before a fault is returned before it is raised."""
        fault = self._fault
        try:
            return self._stream.get(block=not fault, timeout=timeout)
        except queue.Empty:
            if fault:
                raise GuestFault(fault) from None
            return None

    def close(self) -> None:
        self._fail("it was shut down")
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._line.close()

    def _fail(self, reason: str) -> GuestFault:
        self._fault = self._fault or reason
        self._replies.put(None)
        return GuestFault(self._fault)

    def _read(self) -> None:
        decoder = Decoder()
        try:
            while not self._fault:
                try:
                    data = self._line.recv(CHUNK)
                except TimeoutError:
                    continue
                if not data:
                    break
                decoder.feed(data)
                while frame := decoder.next():
                    self._deliver(frame)
        except ValueError:
            self._fail("it sent bytes that are not the protocol")
        except OSError:
            pass
        self._fail("it went away")

    def _deliver(self, frame: Frame) -> None:
        if frame.kind == Kind.REPLY and self._awaited:
            self._awaited = False
            self._replies.put(frame)
        elif frame.kind in _STREAMED:
            while not self._fault:
                with suppress(queue.Full):
                    self._stream.put(frame, timeout=0.1)
                    return
        else:
            raise ValueError("nothing asked for this frame")
