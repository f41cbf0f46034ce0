"""Telling a server that was left running from a hang."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.sections.skill import Exercise, SkillSection

_ACTIONS = {"spawn", "exec", "exit", "listen"}


def with_servers(section: SkillSection, record: Record) -> SkillSection:
    """Mark the exercises that are servers. A server never finishes, so one that had to be ended is no hang."""
    hangs = {step for one in section.exercises if one.status == "unfinished" for step in one.steps}
    servers = _local_servers(record, hangs) if hangs else {}

    def settle(one: Exercise) -> Exercise:
        if one.status != "unfinished" or one.kind == "install" or not one.steps or not servers.keys() >= set(one.steps):
            return one
        return replace(one, status="serving", note=f"on {servers[one.steps[0]]}")

    return replace(section, exercises=tuple(map(settle, section.exercises)))


def _local_servers(record: Record, steps: set[int]) -> dict[int, str]:
    """Return an address for each of these steps in which nothing but servers had to be ended."""
    ended = {number for number, step in enumerate(record.run.steps) if step.ending in ("exited", "timeout")} & steps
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
