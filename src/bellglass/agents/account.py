"""The two trajectories that a record holds of an agent's run: the agent's own, and the gateway's.

Users import this module by its name: see `docs/python-api.md`.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bellglass.agents.conversations import from_exchanges
from bellglass.agents.registry import preset_of
from bellglass.agents.trajectory import Entry, Trajectory, assemble
from bellglass.errors import BellglassError
from bellglass.loading.load import load_all
from bellglass.models.content import MALFORMED, Json
from bellglass.record.conversation import Exchange, json_lines, read_exchanges
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection

TRAJECTORY = "raw/trajectory.jsonl"
_LONGEST_CHAIN = 32


def launch_chain(record: Record, run: AgentSection) -> tuple[int, ...]:
    """Return the execs, by `seq`, that lead to the program which first asks the model.

    That one is a declared agent. Those before it, such as `env`, `uv run` or a shell script, only launch it.
    """
    chains: dict[int, tuple[int, ...]] = {}
    for event in record.events():
        if event.step != run.step:
            continue
        if event.action == "request" and "model" in event.flags and event.pid in chains:
            return chains[event.pid]
        if event.action == "spawn" and event.outcome == "succeeded":
            chains[event.child] = chains.get(event.pid, ())
        elif event.action == "exec" and event.outcome == "succeeded":
            chains[event.pid] = (*chains.get(event.pid, ())[-_LONGEST_CHAIN:], event.seq)
    return ()


def own_exchanges(record: Record) -> list[Exchange]:
    """Return the exchanges that the agent's own process asked for. Any process can reach the model."""
    run = AgentSection.of(record)
    if run is None:
        return []
    if record.run.recorder == "none":
        return read_exchanges(record)  # No process is known, and such a run is never clean.
    launched = launch_chain(record, run)[-1:] if run.declared else ()
    agents, numbers = set[int](), set[str]()
    for event in record.events():
        if event.step != run.step:
            continue
        if event.action == "exec" and (event.seq in launched if launched else not agents):
            agents.add(event.pid)
        elif launched and event.action == "spawn" and event.pid in agents:
            agents.add(event.child)  # A worker that it forks is the agent until it starts another program.
        elif launched and event.action == "exec" and event.outcome == "succeeded":
            agents.discard(event.pid)
        elif event.action == "request" and event.pid in agents and "model" in event.flags:
            numbers.add(str((event.detail or {}).get("exchange")))
    return [exchange for exchange in read_exchanges(record) if str(exchange.number) in numbers]


def load_trajectory(record: Record, exchanges: list[Exchange] | None = None) -> Trajectory | None:
    """Return the conversation as the gateway saw it. Attribution uses these calls' numbers."""
    run = AgentSection.of(record)
    if run is None or (preset := preset_of(run)) is None:
        return None
    return from_exchanges(run, own_exchanges(record) if exchanges is None else exchanges, preset.shell)


def load_own_trajectory(record: Record) -> Trajectory | None:
    """Return what the agent wrote down itself, which anything in the sandbox could have changed."""
    run = AgentSection.of(record)
    if run is None or (preset := preset_of(run)) is None or (file := record.open(TRAJECTORY)) is None:
        return None
    entries: list[Entry] = []
    # Up to the first entry of the wrong shape. What is lost shows against the gateway's copy.
    with file, suppress(*MALFORMED):
        entries.extend(preset.read_trajectory(json_lines(file, Json)))
    return Trajectory(run.name, run.version, run.model, assemble(entries, preset.shell), "agent")


def trajectories(path: Path, *, own: bool, only_one: bool) -> Iterator[tuple[Record, Trajectory]]:
    """Yield the trajectory of each agent's run at or under `path`."""
    records = [record for record in load_all([path]) if AgentSection.of(record)]
    if not records:
        raise BellglassError(f"{path} holds no agent's run", "Name a record that was made with `--agent`")
    if only_one and len(records) > 1:
        raise BellglassError(f"{path} holds {len(records)} runs", f"Name one, such as {records[0].path}")
    for record in records:
        trajectory = load_own_trajectory(record) if own else load_trajectory(record)
        if trajectory is None:
            fix = "Leave out `--own` for the gateway's copy" if own else "Upgrade Bellglass"
            raise BellglassError(f"{record.path} holds no trajectory that can be read", fix)
        yield record, trajectory
