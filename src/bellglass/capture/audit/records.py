"""The lines of an audit log, and the groups of them that each tell of one thing."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bellglass.capture.abi import AUDIT_TYPES
from bellglass.capture.gaps import Gaps

MOST_LINE_BYTES = 1 << 20
_WINDOW = 512
"""Groups that may be open at once. The kernel interleaves records of different CPUs, but never by this many."""
_MOST_HELD_BYTES = 32 << 20
_RESTART = 4 * _WINDOW
_SERIALS = 1 << 32

# auditd's own form, with or without `node=`, and the kernel's as dmesg and syslog show it.
_HEAD = re.compile(
    r"(?:node=(\S+) |.{0,120}?\baudit: )?type=(\w{1,40}|UNKNOWN\[\d{1,5}\]) "
    r"(?:msg=)?audit\((\d{1,12}\.\d{1,9}):(\d{1,10})\):? *"
)
# What ausearch puts between groups, and what auditd writes for a record that has no text.
_FILLER = re.compile(r"(?:----|time->.*|(?:node=\S+ )?type=\S+ msg=\?|)\s*")
_FIELD = re.compile(r'(?<!\S)([^\s=]+)=("[^"]*"|\S*)')
_SPACE_IN_QUOTES = re.compile(r'="[^" ]* ')
_KINDS = {form: name for number, name in AUDIT_TYPES.items() for form in (name, str(number), f"UNKNOWN[{number}]")}
NAME = _KINDS["BELLGLASS_NAME"] = "BELLGLASS_NAME"
"""What a guest's manager adds, ahead of a call whose names audit may drop."""

PARTIAL = "partial-event", "some records of an audited call are missing"
Fields = dict[str, str]


@dataclass(slots=True)
class Group:
    """The records that share a time and a serial number: what audit calls an event."""

    time: float
    records: dict[str, list[str]] = field(default_factory=dict)
    """The text of those that we read, by type."""
    size: int = 0

    def first(self, kind: str) -> Fields:
        return fields(self.records[kind][0]) if kind in self.records else {}

    def each(self, kind: str) -> Iterator[Fields]:
        return map(fields, self.records.get(kind, ()))


def fields(record: str) -> Fields:
    # The kernel puts any value with a space in hex, so splitting, which is three times as fast, nearly always does.
    if _SPACE_IN_QUOTES.search(record):
        return dict(_FIELD.findall(record))
    return dict([word.split("=", 1) for word in record.split(" ") if "=" in word])


def data(value: str | None) -> bytes | None:
    """Return the bytes of a value that a process chose: quoted is text, bare is hex. Anything else is not there."""
    if value is None or value.startswith('"'):
        return value[1:-1].encode("latin-1") if value and len(value) > 1 and value.endswith('"') else None
    try:
        return bytes.fromhex(value)
    except ValueError:
        return None


def text(value: str | None) -> str | None:
    found = data(value)
    return None if found is None else found.decode(errors="surrogateescape")


def word(value: str | None) -> str:
    """Return a value that the kernel chose. Some forwarders quote these too, which means nothing."""
    return (value or "").strip('"')


def number(value: str | None, base: int = 10, default: int = 0) -> int:
    try:
        return int(word(value), base) if value and len(value) <= 20 else default
    except ValueError:
        return default


def time_of(line: bytes) -> float | None:
    """Return a record's Unix time, or `None` for a line that is no record."""
    head = _HEAD.match(_clean(line))
    return float(head[3]) if head else None


def is_filler(line: bytes) -> bool:
    return _FILLER.fullmatch(_clean(line)) is not None


def _clean(line: bytes) -> str:
    # An enriched log repeats ids and addresses as names after a group separator.
    return line[:MOST_LINE_BYTES].partition(b"\x1d")[0].rstrip().decode("latin-1")


def read_groups(lines: Iterable[bytes], gaps: Gaps) -> Iterator[Group]:
    """Yield groups in the order of their first records, holding only a window of them."""
    pending: OrderedDict[tuple[str, str, str], Group] = OrderedDict()
    serials = _Serials(gaps)
    held = 0
    for line in lines:
        record = _clean(line)
        head = _HEAD.match(record)
        if head is None or len(line) > MOST_LINE_BYTES:
            if not is_filler(line):
                gaps.add("unreadable-line", "a line of the log is not an audit record")
            continue
        node, kind, stamp, serial = head.groups()
        group = pending.get((node, stamp, serial))
        if group is None:
            group = pending[node, stamp, serial] = Group(float(stamp))
            # A daemon numbers its own records apart from the kernel's.
            if not kind.startswith(("DAEMON_", NAME)):
                serials.see(node, int(serial))
        if kind in _KINDS:
            group.records.setdefault(_KINDS[kind], []).append(record[head.end() :])
            group.size += len(record)
            held += len(record)
        while len(pending) > _WINDOW or held > _MOST_HELD_BYTES:
            oldest = pending.popitem(last=False)[1]
            held -= oldest.size
            yield oldest
    yield from pending.values()
    serials.close()


class _Serials:
    """Counts the serial numbers that never came. They may come out of order, wrap round, or start again at a boot."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._node: str | None = None
        self._lowest = self._highest = self._count = 0

    def see(self, node: str | None, serial: int) -> None:
        if self._count and node != self._node:
            self._gaps.add("several-hosts", "the log mixes hosts, whose processes cannot be told apart")
            return
        step = (serial - self._highest + _SERIALS // 2) % _SERIALS - _SERIALS // 2
        if not self._count or step < -_RESTART:
            self.close()
            self._node, self._lowest, self._highest, self._count, step = node, serial, serial, 0, 0
        self._lowest = min(self._lowest, self._highest + step)
        self._highest += max(step, 0)
        self._count += 1

    def close(self) -> None:
        if self._count and (lost := self._highest - self._lowest + 1 - self._count) > 0:
            self._gaps.add("lost-events", "serial numbers are missing: audit records were lost or filtered out", lost)
