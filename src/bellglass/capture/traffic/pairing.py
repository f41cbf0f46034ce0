"""Finding the `connect` call and the gateway's `connect` line that are the same connection.

They are if they name the same socket inode. Where either side lacks it (a socket that was closed at once, or a
microVM's), calls and flows to one destination are paired in order.
"""

from collections import OrderedDict
from itertools import islice

from msgspec import Struct

from bellglass.capture.traffic.flowlog import FlowLine
from bellglass.record.event import Event

_RIVALS = 32

Destination = tuple[bool, str]
"""Whether it is UDP, and `address:port`."""


class Half(Struct, eq=False):
    """A call or a line, and its other half once that is found."""

    destination: Destination
    inode: int
    time: float
    call: Event | None = None
    line: FlowLine | None = None


class Unpaired:
    """The halves of one side that are in view and still single."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Destination, int | None], OrderedDict[Half, None]] = {}

    def add(self, half: Half) -> None:
        for inode in (half.inode, None):
            self._groups.setdefault((half.destination, inode), OrderedDict())[half] = None

    def remove(self, half: Half) -> None:
        for key in ((half.destination, half.inode), (half.destination, None)):
            group = self._groups.get(key)
            if group is not None:
                group.pop(half, None)
                if not group:
                    del self._groups[key]

    def first(self, destination: Destination, inode: int | None) -> Half | None:
        """Return the earliest half with this inode. 0 asks for one that has none, and `None` for any."""
        return next(iter(self._groups.get((destination, inode), ())), None)

    def times(self, destination: Destination, inode: int | None) -> list[float]:
        """Return the times of the earliest few."""
        return [half.time for half in islice(self._groups.get((destination, inode), ()), _RIVALS)]


def is_spare(calls: list[float], flows: list[float]) -> bool:
    """Tell, from their times, whether the first call should leave the first flow to a later call.

    A UDP socket may make many calls for its one flow, or none at all, so order alone would drift. A flow belongs to
    the nearest call, before or after it, as a recorder may stamp a call when it returns. Order decides only where as
    many flows as calls crowd together.
    """
    crowd = 1
    while crowd <= len(flows):
        distances = [abs(call - flows[crowd - 1]) for call in calls]
        nearest = distances.index(min(distances))
        if nearest < crowd:
            return False
        crowd = nearest + 1
    return True
