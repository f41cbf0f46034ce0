"""What must hold of the events from any recorder's log, however damaged."""

from pathlib import Path

from bellglass.analysis.judge import judge
from bellglass.capture.context import Context
from bellglass.capture.identity import follow_identity
from bellglass.capture.traffic.flows import merge_traffic
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import Run


def follow(parse, parts, imported=False, flows=()):
    """Take a log the whole way: its events must survive being stored, and the rules must cope with them."""
    context = Context(origin=1700000000.0, cwd="/workspace", imported=imported)
    events = list(follow_identity(merge_traffic(parse(parts, context), flows, context)))
    for event in events:
        stored = codec.dumps(event)
        assert b"\n" not in stored
        assert codec.dumps(codec.loads(stored, Event)) == stored

    class Unstored(Record):
        def events(self):
            return iter(events)

        def verify(self):
            return []

    if events:
        run = Run(ending="exited", gaps=context.gaps.all(), events=len(events))
        assert judge(Unstored(Path(__file__).with_name("no-record"), run)).verdict != "clean" or not run.gaps
    return events
