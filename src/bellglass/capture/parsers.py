"""Each recorder's parser, imported only when it is used."""

from collections.abc import Callable, Iterable, Iterator

from bellglass.capture.context import Context
from bellglass.record.event import Event

Parser = Callable[[Iterable[bytes], Context], Iterator[Event]]
BINARY = ("ebpf", "ptrace")
"""The recorders whose log is fed in chunks of any size. The others' is fed in lines."""


def parser_of(recorder: str) -> Parser | None:
    """Return what reads one step's log, or `None` if a run with this recorder has no log."""
    match recorder:
        case "strace":
            from bellglass.capture.strace.parser import parse_strace as parse
        case "audit":
            from bellglass.capture.audit.parser import parse_audit as parse
        case "ebpf":
            from bellglass.capture.ebpf.parser import parse_ebpf as parse
        case "ptrace":
            from bellglass.capture.ebpf.parser import parse_ptrace as parse
        case _:
            return None
    return parse
