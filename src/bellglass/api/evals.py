"""`bellglass eval`."""

from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from bellglass.api.output import Output, Progress, printable
from bellglass.backends.hub import DEFAULT_MODEL
from bellglass.backends.protocol import Access
from bellglass.errors import BellglassError
from bellglass.evals.format.folder import PAGE, REPORT
from bellglass.evals.format.report import Carrier
from bellglass.evals.trials.harness import STRATEGIES

__all__ = ["CARRIERS", "DEFAULT_MODEL", "STRATEGIES", "Access", "download", "run", "show", "verify"]

CARRIERS = get_args(Carrier)
_MOST_PROBLEMS = 20


def download(model: str, progress: Progress) -> Output:
    from bellglass.backends import hub
    from bellglass.models.providers import is_remote

    if is_remote(model):
        raise BellglassError(f"{model} runs on a server, so there is nothing to download", "Go on to `eval run`")
    snapshot = hub.fetch(model, progress)
    return Output(printable(f"{snapshot.name} is in {snapshot.folder}"))


def run(output: Path, resume: bool, suite: Path | None, form: str, progress: Progress, **options: Any) -> Output:
    """`options` are the fields of `Access` and of `Settings`. One that is `None` or empty was not given."""
    from bellglass.evals.results.text import render_text
    from bellglass.evals.run import read_settings, resume_eval, run_eval

    asked = {name: value for name, value in options.items() if value not in (None, ())}
    access = Access(**{field.name: asked.pop(field.name) for field in fields(Access) if field.name in asked})
    if resume:
        result = resume_eval(output, asked, suite=suite, access=access, progress=progress)
    else:
        result = run_eval(read_settings(asked), output, suite=suite, access=access, progress=progress)
    text = (output / REPORT).read_bytes().strip() if form == "json" else render_text(result.report, result.trials)
    wrote = f"Wrote {output / REPORT} and {output / PAGE}"
    if result.complete:
        return Output(text, 0, [wrote])
    return Output(text, 3, [wrote, "Trials with errors are in no rate. --resume asks for them again."])


def verify(report: Path) -> Output:
    from bellglass.evals.verify import verify_report

    found = verify_report(report)
    if found.problems:
        return _failure(report, found.problems)
    errors = sum(trial.error is not None for trial in found.trials)
    line = f"{report}: verified, {len(found.trials)} trials" + f", {errors} with errors" * bool(errors)
    return Output("\n".join([printable(line), *found.notes]))


def show(report: Path, html: Path | None) -> Output:
    from bellglass.evals.results.html import render_eval
    from bellglass.evals.results.text import render_text
    from bellglass.evals.verify import verify_report

    found = verify_report(report)
    if found.problems or found.current is None:
        return _failure(report, found.problems)
    if html:
        with html.open("xb") as file:
            file.write(render_eval(found.current, found.trials).encode())
    return Output("\n".join([render_text(found.current, found.trials), *found.notes]))


def _failure(report: Path, problems: list[str]) -> Output:
    lines = [printable(problem, 400) for problem in problems[:_MOST_PROBLEMS]]
    last = f"{report}: failed verification, with {len(problems)} problem{'s' * (len(problems) > 1)}"
    return Output("\n".join([*lines, printable(last)]), 3)
