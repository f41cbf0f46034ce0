"""The manager's end of the line to the host: a virtio serial port under QEMU, vsock under Firecracker."""

import glob
import json
import os
import socket
import time
from collections.abc import Iterator

from bellglass.sandbox.vm.guest.frames import CHUNK, PORT, Decoder, Frame, Kind


class Link:
    def __init__(self, transport: str) -> None:
        self._decoder = Decoder()
        self._listener: socket.socket | None = None
        if transport == "vsock":
            self._listener = socket.socket(socket.AF_VSOCK)
            self._listener.bind((socket.VMADDR_CID_ANY, PORT))
            self._listener.listen()
            self.fd = self._listener.accept()[0].detach()
            return
        while not (ports := glob.glob("/dev/vport*")):
            time.sleep(0.01)
        self.fd = os.open(ports[0], os.O_RDWR)

    def seal(self) -> None:
        """Take no other connection from now on."""
        if self._listener:
            self._listener.close()
            self._listener = None

    def receive(self) -> Iterator[Frame]:
        try:
            data = os.read(self.fd, CHUNK)
        except OSError:
            # After a reset of the transport, vsock says ENOTCONN.
            data = b""
        if not data and self._listener:
            # A snapshot cuts vsock connections, and the host that restores it connects anew.
            os.close(self.fd)
            self.fd = self._listener.accept()[0].detach()
        elif not data:
            time.sleep(0.01)
        self._decoder.feed(data)
        while frame := self._decoder.next():
            yield frame

    def send(self, kind: Kind, head: object = None, body: bytes = b"") -> None:
        rest = memoryview(Frame(kind, b"" if head is None else json.dumps(head).encode(), body).encode())
        while rest:
            rest = rest[os.write(self.fd, rest) :]
