"""Passing the client's signals on to the server."""

import signal
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_CANNOT_START = 127


class Ended(NamedTuple):
    code: int
    by_signal: int | None = None
    """The signal, if the server died of one that was passed on to it."""


class Signals:
    """Holds those that come before the server has started."""

    def __init__(self, stack: ExitStack) -> None:
        self._send: Callable[[int], None] | None = None
        self._waiting: list[int] = []
        self._received: set[int] = set()
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, self._receive))

    def _receive(self, number: int, _: object) -> None:
        self._received.add(number)
        self._waiting.append(number)
        self.attach(self._send)

    def attach(self, send: Callable[[int], None] | None) -> None:
        self._send = send
        while send and self._waiting:
            send(self._waiting.pop(0))

    def ended(self, code: int | None) -> Ended:
        self._send = None
        if code is None:
            return Ended(_CANNOT_START)
        return Ended(code, code - 128 if code - 128 in self._received else None)
