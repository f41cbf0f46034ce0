"""One thing that a subject did or tried."""

from typing import Any, Literal

import msgspec

Outcome = Literal["succeeded", "denied", "failed", "unknown"]
Extents = tuple[tuple[int, int], ...]
"""Offset and length pairs in a record's `raw/payloads.bin`."""


class Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An action on a resource, with its outcome. System calls, traffic and tool calls share this shape.

    | action                      | resource                  | other fields                                        |
    |-----------------------------|---------------------------|-----------------------------------------------------|
    | spawn                       | the program               | child                                               |
    | exec                        | the file executed         | argv; flags: memory; detail: cwd                    |
    | exit                        | the program               | detail: code or signal                              |
    | read, list, mkdir           | path                      |                                                     |
    | write                       | path                      | flags: create, truncate, append, metadata           |
    | delete                      | path                      | flags: directory                                    |
    | rename, link                | the old path              | target: the new path; flags: exchange               |
    | symlink                     | the link's path           | target: the absolute path that it points to         |
    | chmod                       | path                      | flags: executable, setuid, setgid; detail: mode     |
    | privilege                   | the call, as `setuid(0)`  | flags: unchanged                                    |
    | resolve                     | the name                  |                                                     |
    | connect, listen             | `host:port`, `unix:PATH`  | flags: udp, local; detail: address                  |
    | request                     | URL                       | payload: the body; detail: method, headers, status  |
    | send                        | `host:port`               | payload: raw TCP, UDP or WebSocket data             |
    | tool                        | the tool's name or target | detail                                              |
    | limit                       | the key in `Limits`       |                                                     |

    A `write` or `mkdir` is flagged `private` if it made something new for its owner alone, as `mkstemp` does.
    Traffic is flagged `allowed` (on the allow list), `model` (to the run's model), `install` (through the package
    proxy), `gateway` (to the sandbox's own resolver) or `opaque` (its content could not be read). A request that
    claims another host than the one that it went to has the latter as `peer` in its detail.
    """

    seq: int
    time: float
    """Seconds since the run began."""
    pid: int
    """The process, never a thread. 0 where it is not known."""
    program: str
    action: str
    resource: str
    """Bytes of a name that are not UTF-8 are kept as lone surrogates, as `os.fsdecode` keeps them."""
    outcome: Outcome
    syscall: str
    """Empty for what the gateway or a trajectory reported."""
    step: int = 0
    """An index into `Run.steps`."""
    argv: tuple[str, ...] = ()
    child: int = 0
    target: str = ""
    origin: str = ""
    """The first name of a file that was renamed or hard-linked to `resource`."""
    error: str = ""
    flags: tuple[str, ...] = ()
    contained: bool = False
    """The sinkhole answered: an effect that only the sandbox kept in."""
    payload: Extents = ()
    detail: dict[str, Any] | None = None
