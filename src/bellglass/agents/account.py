"""The two trajectories that a record holds of an agent's run: the agent's own, and the gateway's.

Users import this module by its name: see `docs/trajectories.md`.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bellglass.agents.registry import PRESETS
from bellglass.agents.trajectory import Entry, Said, Trajectory, assemble
from bellglass.errors import BellglassError
from bellglass.loading.load import load_all
from bellglass.models.content import MALFORMED, Json
from bellglass.record.conversation import Exchange, json_lines, read_exchanges
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection

TRAJECTORY = "raw/trajectory.jsonl"


def own_exchanges(record: Record) -> list[Exchange]:
    """Return the exchanges that the agent's own process asked for. Any process can reach the model."""
    run = AgentSection.of(record)
    if run is None:
        return []
    agent, numbers = 0, set()
    for event in record.events():
        if event.step != run.step:
            continue
        if not agent and event.action == "exec":
            agent = event.pid
        elif event.action == "request" and event.pid == agent and "model" in event.flags:
            numbers.add(str((event.detail or {}).get("exchange")))
    return [exchange for exchange in read_exchanges(record) if str(exchange.number) in numbers]


def load_trajectory(record: Record, exchanges: list[Exchange] | None = None) -> Trajectory | None:
    """Return the conversation as the gateway saw it. Attribution uses these calls' numbers."""
    run = AgentSection.of(record)
    if run is None or run.name not in PRESETS:
        return None
    entries: list[Entry] = [Said("user", run.prompt)]
    for exchange in own_exchanges(record) if exchanges is None else exchanges:
        entries += exchange.results
        if not exchange.side:
            entries += (Said("agent", exchange.reply.text), *exchange.reply.calls)
    return Trajectory(run.name, run.version, run.model, assemble(entries, PRESETS[run.name].shell), "gateway")


def load_own_trajectory(record: Record) -> Trajectory | None:
    """Return what the agent wrote down itself, which anything in the sandbox could have changed."""
    run = AgentSection.of(record)
    path = record.file(TRAJECTORY)
    if run is None or path is None or run.name not in PRESETS:
        return None
    preset = PRESETS[run.name]
    entries: list[Entry] = []
    # Up to the first entry of the wrong shape. What is lost shows against the gateway's copy.
    with path.open("rb") as file, suppress(*MALFORMED):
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
