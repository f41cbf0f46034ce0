"""Telling a server that was left running from a hang."""

from collections.abc import Collection, Iterator
from itertools import groupby

from bellglass.record.event import Event
from bellglass.record.record import Record

_ACTIONS = {"spawn", "exec", "exit", "listen"}


def local_servers(record: Record, steps: Collection[int]) -> dict[int, str]:
    """Return an address for each of these steps in which nothing but servers had to be ended."""
    ended = {
        number
        for number, step in enumerate(record.run.steps)
        if number in steps and step.ending in ("exited", "timeout")
    }
    events = (event for event in record.events() if event.step in ended and event.action in _ACTIONS)
    found = {step: _address(own) for step, own in groupby(events, lambda event: event.step)}
    return {step: address for step, address in found.items() if address}


def _address(events: Iterator[Event]) -> str:
    parents: dict[int, int] = {}
    running: set[int] = set()
    listening: dict[int, str] = {}
    for event in events:
        if event.action == "exit":
            if "signal" not in (event.detail or {}):
                running.discard(event.pid)
        elif event.outcome != "succeeded":
            continue
        elif event.action == "spawn":
            parents[event.child] = event.pid
            running.add(event.child)
        elif event.action == "exec":
            running.add(event.pid)
        elif event.action == "listen" and "udp" not in event.flags:
            listening[event.pid] = event.resource
    servers = listening.keys() & running
    # A launcher waits for its server, and a server has workers. Anything else may be biding its time.
    launchers = {pid for server in servers for pid in _lineage(server, parents)}
    if servers and all(pid in launchers or not servers.isdisjoint(_lineage(pid, parents)) for pid in running):
        return listening[min(servers)]
    return ""


def _lineage(pid: int, parents: dict[int, int]) -> set[int]:
    found = set()
    while pid not in found:
        found.add(pid)
        pid = parents.get(pid, pid)
    return found
