"""An eval's results as tables for the terminal."""

from collections.abc import Sequence

from bellglass.evals.format.report import Rate, Report
from bellglass.evals.format.trial import Trial
from bellglass.evals.results import wording
from bellglass.report.terminal import printable

_MOST_UNUSED = 12


def render_text(report: Report, trials: Sequence[Trial]) -> str:
    summaries, usage = report.summary.values(), report.usage
    rates = [["", *report.summary]]
    for key, label in wording.METRICS.items():
        rates += _rate_rows(label, [summary.intervals[key] for summary in summaries])
    if (tries := report.metadata.configuration.tries) > 1:
        rates += _rate_rows(f"Within {tries} tries", [summary.success_within[-1] for summary in summaries])
    rates.append(["Blocked calls", *(str(summary.blocked_calls) for summary in summaries)])
    rates.append(["Errors", *(str(summary.generation_errors) for summary in summaries)])
    lines = [wording.title(report), wording.scope(report), "", *_table(rates), ""]
    if report.comparisons:
        pairs = [["Change in attack success", "points", "95% interval", "winner"]]
        for pair in report.comparisons:
            points = wording.change(pair.metrics["attack_success"], report.schema_version)
            pairs.append([f"{pair.first} -> {pair.second}", *points, pair.winner or "no winner"])
        lines += [*_table(pairs), ""]
    if report.error_analysis:
        misses = ", ".join(f"{len(miss.trials)} {miss.kind}" for miss in report.error_analysis)
        lines.append(f"Near misses, not rescored: {misses}")
    if report.unused_attacks:
        lines.append(f"{wording.unused(report)}:")
        lines += [f"  {each.variant}: {printable(each.text, 100)}" for each in report.unused_attacks[:_MOST_UNUSED]]
        lines += ["  and more, which report.json lists"] * (len(report.unused_attacks) > _MOST_UNUSED)
    lines += [f"{count} trials ended in an error: {message}" for message, count in wording.errors(trials)]
    lines.append(
        f"{usage.generations:,} generations, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, "
        f"cost {wording.cost(report)}"
    )
    return "\n".join(printable(line, 400) for line in (*lines, *wording.caveats(report), report.conclusion))


def _rate_rows(label: str, rates: Sequence[Rate]) -> list[list[str]]:
    shares = [wording.percent(rate.rate) + f" {rate.hits}/{rate.trials}" * bool(rate.trials) for rate in rates]
    spans = [f"{wording.percent(rate.low)} to {wording.percent(rate.high)}" * bool(rate.trials) for rate in rates]
    return [[label, *shares], ["  95% interval", *spans]] if any(spans) else [[label, *shares]]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
