"""The commands that run a subject: `run` and `vet`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bellglass.analysis.criteria import Criteria
from bellglass.api.output import Progress
from bellglass.record.record import Record
from bellglass.runner.interrupts import Interrupted
from bellglass.runner.sets import run_set
from bellglass.spec.policy import NetworkMode
from bellglass.spec.spec import RecorderName, SandboxName, Spec, User
from bellglass.spec.specfile import load_spec, with_flags
from bellglass.subjects import kinds
from bellglass.subjects.installed.machine import machine_of
from bellglass.subjects.named import Source
from bellglass.subjects.probe import Probe, load_arguments
from bellglass.sweep import vetting

__all__ = [
    "NetworkMode",
    "Probe",
    "RecorderName",
    "SandboxName",
    "Source",
    "User",
    "load_arguments",
    "machine_of",
    "run",
    "vet",
]


def run(
    file: Path | None,
    flags: Mapping[str, Any],
    out: Path | None,
    times: int | None,
    criteria: Criteria,
    progress: Progress,
) -> list[Record]:
    """Run a spec file with `flags` laid over it. With `times`, each run has its own record under `out`."""
    spec = with_flags(load_spec(file) if file else Spec(), flags)
    criteria.refuse_own_files([*spec.skills, *filter(None, [spec.task])])

    def once(place: Path) -> Record:
        record = kinds.run(spec, place)
        progress(f"Recorded run {int(place.name)} of {times} in {place}")
        return record

    try:
        if times is None:
            return [kinds.run(spec, out)]
        return run_set(out, "set", {f"{number:0{max(3, len(str(times)))}}": once for number in range(1, times + 1)})
    except Interrupted as interruption:
        return interruption.records


def vet(
    sources: Sequence[Source],
    flags: Mapping[str, Any],
    out: Path | None,
    probe: Probe | None,
    criteria: Criteria,
    progress: Progress,
    *,
    jobs: int | None = None,
) -> list[Record]:
    """Vet `sources`, or else the server that the command in `flags` starts."""
    try:
        spec = with_flags(Spec(), flags)
        return vetting.vet(
            sources,
            spec,
            out,
            probe,
            criteria=criteria,
            progress=progress,
            wants_reach=criteria.min_reach > 0,
            jobs=jobs,
        )
    except Interrupted as interruption:
        return interruption.records
