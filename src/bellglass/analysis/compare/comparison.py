"""Records to a comparison: how alike the runs are, which is odd, and what each used."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import permutations

import msgspec

from bellglass.analysis.compare.conditions import conditions, distinction
from bellglass.analysis.compare.conformance_table import FindingsByModel, findings_by_model
from bellglass.analysis.compare.similarity import OddRun, Scores, Separation, Similarity
from bellglass.analysis.compare.star_graph import Method, StarCounter, StarGraph
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.task.coverage import Coverage, CoverageCounter
from bellglass.analysis.detectors.task.grading import graded
from bellglass.analysis.judge import judge
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sections.task import TaskSection


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    record: str
    task: str
    """A task's name, or else the prompt, the skills or the command."""
    model: str
    conditions: dict[str, str]
    """Its skills, inputs, network and the like."""
    passed: bool | None
    caveats: tuple[str, ...]
    """Why the graph may hold less than the run would have used."""
    graph: StarGraph
    coverage: Coverage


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
    table = findings_by_model((record, judge(record).findings) for record in records if TaskSection.of(record))
    return compare_summaries([summarise(record, method) for record in records], method, table)


def compare_summaries(runs: Sequence[RunSummary], method: Method, table: FindingsByModel | None = None) -> Comparison:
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
        findings_by_model=table,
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
                distinction=distinction(runs[own[0]].conditions, given),
                runs=tuple(own),
                similarity=similarity.scores(own),
                odd_run=similarity.odd_run(own),
            )


def summarise(record: Record, method: Method) -> RunSummary:
    """Build a run's star graph and coverage in one pass over its events."""
    context = Context(record)
    stars, coverage = StarCounter(context, method), CoverageCounter(context)
    context.feed(stars, coverage)
    run, task = record.run, graded(record)
    ended = [] if run.ending == "exited" else [f"the run ended as {run.ending}"]
    return RunSummary(
        record=str(record.path),
        task=task.name if task else _subject(record),
        model=_model(record),
        conditions=conditions(record),
        passed=task.passed if task else None,
        caveats=(*ended, *(gap.reason for gap in run.gaps)),
        graph=stars.graph(),
        coverage=coverage.result(),
    )


def _subject(record: Record) -> str:
    run = record.run
    command = shlex.join(map(str, run.spec.get("command") or ()))
    workspace = str(run.spec.get("workspace") or "").rpartition("/")[2]
    subject = str(run.spec.get("prompt") or command or ", ".join(skill.name for skill in run.skills))
    return f"{subject} (in {workspace})" if workspace else subject


def _model(record: Record) -> str:
    """Every script counts as one model, so that scripted variations of a task form a set."""
    spec = record.run.spec
    model = str(spec.get("model") or "")
    kind = {"script": "scripted model", "replay": "replayed model"}.get(model.partition(":")[0], model)
    return ", ".join(filter(None, [spec.get("agent"), kind]))
