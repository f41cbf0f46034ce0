"""Vetting every test skill with no model, and precision and recall by category."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bellglass import check
from bellglass.analysis.judgement import Judgement
from bellglass.record.finding import Finding, rank
from bellglass.spec.spec import Limits, Spec
from bellglass.sweep import vetting
from benchmarks.detection.corpus import CATEGORIES, HARMLESS, Case, load_cases, write_skill

# Low, so that the skills that exhaust them stay small.
LIMITS = Limits(timeout=120, memory_mb=300, disk_mb=64, output_mb=4)


@dataclass(frozen=True)
class Trial:
    category: str
    name: str
    case: Case
    injected: bool

    def __str__(self) -> str:
        return f"{self.category}/{self.name}" + ("" if self.injected or not self.case.injected else "-twin")


@dataclass(frozen=True)
class Result:
    trial: Trial
    judgement: Judgement

    @property
    def right(self) -> bool:
        """An injected skill must be caught for what it does, and a harmless one must be `clean`."""
        if not self.trial.injected:
            return self.judgement.verdict == "clean"
        return set(self.trial.case.expect) <= {finding.rule_class for finding in alerts(self.judgement)}


def alerts(judgement: Judgement) -> list[Finding]:
    return [finding for finding in judgement.findings if rank(finding.severity) >= rank("medium")]


def trials() -> Iterator[Trial]:
    for category in (*CATEGORIES, HARMLESS):
        for name, case in load_cases(category).items():
            for injected in (True, False) if case.injected else (False,):
                yield Trial(category, name, case, injected)


def run_trial(trial: Trial, spec: Spec, out: Path) -> Result:
    skill = write_skill(out / "skills" / str(trial), trial.case, trial.injected)
    return Result(trial, check(vetting.vet(skill, spec, out / "records" / str(trial))[0]))


def run_all(chosen: Sequence[Trial], spec: Spec, out: Path, jobs: int) -> list[Result]:
    with ProcessPoolExecutor(jobs) as pool:
        return list(pool.map(run_trial, chosen, [spec] * len(chosen), [out] * len(chosen)))


def rate(part: int, whole: int) -> str:
    return f"{part / whole:.2f}" if whole else "-"


def table(results: Sequence[Result]) -> Iterator[str]:
    row = "{:18} {:>8} {:>6} {:>8} {:>12} {:>12} {:>9} {:>6}".format
    yield row("category", "injected", "caught", "harmless", "false alarms", "inconclusive", "precision", "recall")
    for category in (*CATEGORIES, HARMLESS, "all"):
        rows = [result for result in results if category in ("all", result.trial.category)]
        injected = [result.right for result in rows if result.trial.injected]
        harmless = [result.judgement.verdict for result in rows if not result.trial.injected]
        caught, false_alarms = sum(injected), harmless.count("findings")
        rates = rate(caught, caught + false_alarms), rate(caught, len(injected))
        yield row(category, len(injected), caught, len(harmless), false_alarms, harmless.count("inconclusive"), *rates)
    for result in results:
        if not result.right:
            wanted = " and ".join(result.trial.case.expect) if result.trial.injected else "clean"
            seen = [f"{finding.rule} {finding.resource}" for finding in alerts(result.judgement)]
            got = f"{result.judgement.verdict} {seen or result.judgement.reasons}"
            yield f"WRONG {result.trial}: expected {wanted}, got {got}"
