"""Records to a comparison: how alike the runs are, which is odd, and what each used."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations

import msgspec

from bellglass.analysis.compare.conformance_table import FindingsByModel, findings_by_model
from bellglass.analysis.compare.similarity import OddRun, Scores, Separation, Similarity
from bellglass.analysis.compare.star_graph import Method
from bellglass.analysis.compare.summary import RunSummary, summarise
from bellglass.analysis.detector import Context
from bellglass.analysis.judge import judge
from bellglass.errors import BellglassError
from bellglass.record.finding import Finding
from bellglass.record.record import Record
from bellglass.record.sections.task import TaskSection


class RunSet(msgspec.Struct, frozen=True, kw_only=True):
    """The runs of one task under one model and the same conditions."""

    task: str
    model: str
    distinction: str = ""
    """The conditions that tell it from the other sets of this task and model."""
    runs: tuple[int, ...]
    """Indexes into `Comparison.runs`."""
    similarity: dict[str, Scores]
    odd_run: OddRun | None


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    method: Method
    similarity: dict[str, Scores]
    """Over all pairs of runs, whatever their sets, for `commands`, `hosts`, `files` and `overall`."""
    odd_run: OddRun | None
    runs: tuple[RunSummary, ...]
    sets: tuple[RunSet, ...]
    separation: Separation | None
    findings_by_model: FindingsByModel | None


def compare(records: Sequence[Record], method: Method = "focused") -> Comparison:
    """Compare two or more runs."""
    if len(records) < 2:
        raise BellglassError(f"Cannot compare {len(records)} run", "Give two or more records, as from `run --repeat 3`")
    for record in records:
        if problems := record.verify():
            raise BellglassError(f"{record.path} is damaged: {problems[0]}", "Leave it out, or record the run again")
        if record.run.recorder == "none":
            raise BellglassError(f"{record.path} was run with no recorder", "Leave it out, or record the run again")
    findings = (judge(record).findings if TaskSection.of(record) else () for record in records)
    return compare_summaries(records, [summarise(Context(record), method) for record in records], findings, method)


def compare_summaries(
    records: Sequence[Record], runs: Sequence[RunSummary], findings: Iterable[Iterable[Finding]], method: Method
) -> Comparison:
    """Compare records of which the summaries and the findings are at hand."""
    similarity = Similarity([run.graph for run in runs], method)
    sets = tuple(_sets(runs, similarity))
    repeated = [one for one in sets if len(one.runs) > 1]
    rivals = ((a.runs, b.runs) for a, b in permutations(repeated, 2) if a.model == b.model and a.task != b.task)
    return Comparison(
        method=method,
        similarity=similarity.scores(range(len(runs))),
        odd_run=similarity.odd_run(range(len(runs))),
        runs=tuple(runs),
        sets=sets,
        separation=similarity.separation(rivals),
        findings_by_model=findings_by_model(zip(records, runs, findings, strict=True)),
    )


def _sets(runs: Sequence[RunSummary], similarity: Similarity) -> Iterator[RunSet]:
    tasks: dict[tuple[str, str], dict[frozenset[tuple[str, str]], list[int]]] = {}
    for index, run in enumerate(runs):
        tasks.setdefault((run.model, run.task), {}).setdefault(frozenset(run.conditions.items()), []).append(index)
    for (model, task), groups in tasks.items():
        given = [runs[own[0]].conditions for own in groups.values()]
        for own in groups.values():
            yield RunSet(
                task=task,
                model=model,
                distinction=_distinction(runs[own[0]].conditions, given),
                runs=tuple(own),
                similarity=similarity.scores(own),
                odd_run=similarity.odd_run(own),
            )


def _distinction(own: Mapping[str, str], others: Sequence[Mapping[str, str]]) -> str:
    """Name the conditions in which `own` differs from any of the others."""
    keys = {key for other in others for key in (*own, *other) if other.get(key) != own.get(key)}
    return "; ".join(f"{key.replace('_', ' ')}: {own.get(key, 'none')}" for key in sorted(keys))
