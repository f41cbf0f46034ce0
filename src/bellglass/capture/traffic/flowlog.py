"""The lines of `raw/flows.jsonl`, which the gateway writes and `flows.py` reads."""

from typing import Any

import msgspec

from bellglass.record.event import Extents, Outcome

FLOWS = "flows.jsonl"


class FlowLine(msgspec.Struct, frozen=True, omit_defaults=True):
    """An event as the gateway knows it, without the process. A flow's `connect` line comes before its others."""

    step: int
    flow: int
    """Numbers a TCP connection, or the datagrams from one socket to one destination."""
    time: float
    """Unix time."""
    action: str
    resource: str
    outcome: Outcome
    flags: tuple[str, ...] = ()
    contained: bool = False
    error: str = ""
    payload: Extents = ()
    detail: dict[str, Any] = {}
    destination: str = ""
    """On a `connect` line: the `address:port` that the subject's system call named."""
    inode: int = 0
    """On a `connect` line: the subject's socket, if it was still open when the gateway looked."""
