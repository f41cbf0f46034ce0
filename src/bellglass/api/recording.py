"""The `run` command."""

from collections.abc import Mapping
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

__all__ = ["NetworkMode", "RecorderName", "SandboxName", "User", "run"]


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
