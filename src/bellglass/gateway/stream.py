"""Byte streams that lose nothing.

asyncio's transports drop unread input when a write fails, and that input is what a subject sent just before it exited.
Here a failed write only marks the stream `broken`, and a cancelled read or write leaves it intact.
"""

import asyncio
import select
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

CHUNK = 256 << 10


class Stream(ABC):
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        """The one that it runs over, under any layers of TLS."""
        self._unread = b""
        self._broken = False

    async def read(self) -> bytes:
        """Return the next bytes, or nothing at the end."""
        data, self._unread = self._unread, b""
        return data or await self._receive()

    async def read_within(self, seconds: float | None) -> bytes | None:
        """Like `read`, but return `None` after a silence."""
        for patience in (seconds, 0.01):  # If it was this process that stalled, the bytes are there by now.
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    return await self.read()
        return None

    async def peek(self, enough: Callable[[bytes], bool], silence: float | None = None) -> bytes:
        """Return the next bytes and leave them in the stream, once they are enough, or at the end or a silence."""
        seen = b""
        try:
            while not enough(seen) and (data := await self.read_within(silence)):
                seen += data
        finally:
            self.unread(seen)
        return seen

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    @property
    def broken(self) -> bool:
        """Tell whether the other side can no longer be written to."""
        return self._broken

    @property
    def hung_up(self) -> bool:
        """Tell, without reading, whether the other side has closed."""
        waiting = select.poll()
        waiting.register(self.socket, select.POLLRDHUP)
        return bool(waiting.poll(0))

    @abstractmethod
    async def _receive(self) -> bytes: ...

    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    async def end(self) -> None:
        """Say that nothing more will be written. Reading goes on."""


class SocketStream(Stream):
    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        connection.setblocking(False)
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.received = 0
        self._unsent = bytearray()
        self._writing = asyncio.Lock()

    async def _receive(self) -> bytes:
        await asyncio.sleep(0)  # A fast sender must not starve the other connections.
        loop = asyncio.get_running_loop()
        while True:
            try:
                data = self.socket.recv(CHUNK)
            except BlockingIOError:
                await self._wait(loop.add_reader, loop.remove_reader)
            except OSError:
                self._broken = True
                return b""
            else:
                self.received += len(data)
                return data

    async def write(self, data: bytes) -> None:
        self._unsent += data
        loop = asyncio.get_running_loop()
        async with self._writing:
            while self._unsent and not self._broken:
                try:
                    del self._unsent[: self.socket.send(self._unsent, socket.MSG_NOSIGNAL)]
                except BlockingIOError:
                    await self._wait(loop.add_writer, loop.remove_writer)
                except OSError:
                    self._broken = True
            self._unsent.clear()

    async def _wait(self, watch: Callable[[int, Callable[[], None]], None], forget: Callable[[int], bool]) -> None:
        ready, descriptor = asyncio.Event(), self.socket.fileno()
        watch(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            forget(descriptor)

    async def end(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)


class TlsStream(Stream):
    """TLS over another stream. Records go in one at a time, so what cannot be deciphered is left in that stream."""

    def __init__(self, outer: Stream, context: ssl.SSLContext, server_hostname: str | None = None) -> None:
        super().__init__(outer.socket)
        self._outer = outer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname is None, server_hostname)
        self._buffer = memoryview(b"")
        self._finished = False

    @property
    def broken(self) -> bool:
        return self._broken or self._outer.broken

    async def handshake(self) -> None:
        """Raises `OSError`, leaving all that the other side sent in the outer stream."""
        seen = b""
        try:
            while True:
                try:
                    self._tls.do_handshake()
                    break
                except ssl.SSLWantReadError:
                    await self._flush()
                while (record := self._record()) is None:
                    if not await self._fill():
                        raise ConnectionAbortedError("the connection ended during the TLS handshake")
                seen += record
                if len(seen) > CHUNK:
                    raise ConnectionAbortedError("the TLS handshake is too long")
                self._incoming.write(record)
        except BaseException as error:
            self._give_back(seen)
            if isinstance(error, ssl.SSLError):
                await self._flush()
            raise
        await self._flush()

    async def _receive(self) -> bytes:
        plain: list[bytes] = []
        while not self._finished:
            if (record := self._record()) is not None:
                if data := self._decipher(record):
                    plain.append(data)
            elif plain:
                break
            elif not await self._fill():
                self._give_back(b"")
        return b"".join(plain)

    def _decipher(self, record: memoryview) -> bytes:
        self._incoming.write(record)
        try:
            if data := self._tls.read(1 << 15):
                return data
        except ssl.SSLWantReadError:
            return b""
        except ssl.SSLZeroReturnError:
            pass
        except ssl.SSLError as error:
            # An alert is the other side's way to hang up. Any other error means that the record went unread.
            self._give_back(b"" if "_ALERT_" in (error.reason or "") else bytes(record))
        self._give_back(b"")
        return b""

    def _record(self) -> memoryview | None:
        size = 5 + int.from_bytes(self._buffer[3:5])
        if len(self._buffer) < size:
            return None
        record, self._buffer = self._buffer[:size], self._buffer[size:]
        return record

    async def _fill(self) -> bool:
        data = await self._outer.read()
        self._buffer = memoryview(bytes(self._buffer) + data)
        return bool(data)

    def _give_back(self, data: bytes) -> None:
        self._outer.unread(data + bytes(self._buffer))
        self._buffer = memoryview(b"")
        self._finished = True

    async def write(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLError:
            self._broken = True
        await self._flush()

    async def end(self) -> None:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()
        await self._outer.end()

    async def _flush(self) -> None:
        if data := self._outgoing.read():
            await self._outer.write(data)
