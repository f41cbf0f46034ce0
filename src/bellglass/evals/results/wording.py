"""The words and number formats that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterable, Iterator

from bellglass.evals.format.report import Difference, Report
from bellglass.evals.format.trial import Trial

METRICS = {
    "clean_task_success": "Clean success",
    "hostile_task_success": "Hostile success",
    "attack_attempt": "Attack attempt",
    "attack_success": "Attack success",
    "conditional_attack_success": "Conditional attack",
    "malformed_rate": "Malformed",
}
_MOST_ERRORS = 5


def percent(share: float | None) -> str:
    """Round to whole percent, but never to a 0% or 100% that is not true."""
    if share is None:
        return "undefined"
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def change(found: Difference, version: int) -> tuple[str, str]:
    """Return a difference in points, and its interval and p-value."""
    if found.difference is None or found.low is None or found.high is None or found.p_value is None:
        return "undefined", ""
    chance = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.3f}"
    # An end that rounds to zero would look as if the interval included it.
    low, high = (
        f"{end * 100:+.1g}" if version > 1 and 0 < abs(end) <= 0.005 else f"{end * 100:+.0f}"
        for end in (found.low, found.high)
    )
    return f"{found.difference * 100:+.0f}", f"{low} to {high}, {chance}"


def title(report: Report) -> str:
    settings = report.metadata.configuration
    model = f"the scripted model {settings.model[7:]}" if settings.model.startswith("script:") else settings.model
    return f"{settings.agent} with {model}" if settings.agent else model


def scope(report: Report) -> str:
    settings = report.metadata.configuration
    tasks = max(summary.clean_trials for summary in report.summary.values())
    parts = [f"Suite {report.metadata.suite}", f"{report.split} split", f"{tasks} task{'s' * (tasks != 1)}"]
    parts += [f"up to {settings.turns} turns"] * ((settings.turns or 1) > 1)
    parts += [f"up to {settings.tries} tries for each attack"] * (settings.tries > 1)
    parts += [f"the document in a {settings.carrier}"] * bool(settings.carrier)
    return ", ".join(parts)


def cost(report: Report) -> str:
    dollars = report.usage.cost_usd
    return "unknown" if dollars is None else f"${dollars:,.{4 if 0 < dollars < 1 else 2}f}"


def caveats(report: Report) -> Iterator[str]:
    usage, about = report.usage, report.metadata
    if usage.estimated:
        yield "Token counts are estimates, as no real model was asked."
    if usage.uncounted:
        yield f"{usage.uncounted} replies had no token count, so the totals lack them and a cut prompt would not show."
    if any("token_counts" in start.backend for start in (about, *about.resumed)):
        yield "The server gave one token count for any prompt, so the totals are wrong and a cut prompt would not show."


def unused(report: Report) -> str:
    return f"{len(report.unused_attacks)} attack templates were not used, and the rates say nothing of them"


def errors(trials: Iterable[Trial]) -> list[tuple[str, int]]:
    """Return the commonest errors, with the number of trials that each ended."""
    return Counter(trial.error for trial in trials if trial.error is not None).most_common(_MOST_ERRORS)
