"""The `vet` command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bellglass.analysis.criteria import Criteria
from bellglass.api.output import Progress
from bellglass.record.record import Record
from bellglass.runner.interrupts import Interrupted
from bellglass.spec.spec import Spec
from bellglass.spec.specfile import with_flags
from bellglass.subjects.installed.machine import machine_of
from bellglass.subjects.named import Source
from bellglass.subjects.probe import Probe, load_arguments
from bellglass.sweep import vetting

__all__ = ["Probe", "Source", "load_arguments", "machine_of", "vet"]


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
