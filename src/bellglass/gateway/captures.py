"""The files to which all the gateways of a run add: the payloads and the pcap."""

import os
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

PAYLOADS = "payloads.bin"
PCAP = "traffic.pcap"


class GrowingFile:
    """An unbuffered file that is created on first use, and never ends in a part of a write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self.size = 0

    def append(self, data: bytes | bytearray) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            done = 0
            while done < len(data):
                done += os.pwrite(self._descriptor, data[done:] if done else data, self.size + done)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size)
            raise
        self.size += len(data)

    def read_from(self, start: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(self.size - start)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Captures:
    def __init__(self, raw: Path) -> None:
        self.lock = threading.Lock()
        self.payloads, self.pcap = GrowingFile(raw / PAYLOADS), GrowingFile(raw / PCAP)
        self.flows = count(1)
        self.last_packet = 0.0
        self.packets_missed = self.bytes_left_out = 0
