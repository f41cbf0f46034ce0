"""Checking the files beside a report against it. Each is rebuilt and not hashed, as a hash can be put right too."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict

from bellglass.evals.format.folder import JOURNAL, PAGE, PLAN, Plan, journal_entries, prompt_key, read_file
from bellglass.evals.format.report import Report
from bellglass.evals.format.trial import Trial
from bellglass.evals.results.html import PAGE_VERSION, render_eval
from bellglass.evals.results.summary import exchanges
from bellglass.record import codec


def check_page(folder: Path, report: Report, current: Report, trials: Sequence[Trial]) -> tuple[list[str], list[str]]:
    """Return problems and notes. `current` is what `show --html` would render."""
    if not (folder / PAGE).exists():
        return [], []
    page, written = read_file(folder / PAGE), report.page
    if any(page == render_eval(each, trials).encode() for each in (report, current)):
        return [], []
    if not 1 <= written.version <= PAGE_VERSION:
        return [f"{PAGE} has a layout that this Bellglass does not know: upgrade it, or leave the page out"], []
    if written.version == PAGE_VERSION or written.sha256 not in (None, hashlib.sha256(page).hexdigest()):
        return [f"{PAGE} is not the page of this report"], []
    checked = "only its hash was checked" if written.sha256 else "it was not checked"
    return [], [f"{PAGE} has another version's layout, so {checked}. `eval show --html` writes a page from the trace."]


def check_resume_files(folder: Path, report: Report, trials: Sequence[Trial]) -> Iterator[str]:
    about, resuming = report.metadata, False
    if (folder / PLAN).exists():
        try:
            plan: Plan = codec.loads(read_file(folder / PLAN), Plan)
        except ValueError as error:
            yield f"{PLAN} is damaged: {error}"
        else:
            starts = [asdict(start) for start in (about, *about.resumed)]
            planned = zip(map(asdict, plan.environments), starts, strict=False)
            same = len(plan.environments) >= len(starts) and all(a.items() <= b.items() for a, b in planned)
            if not same or (plan.settings, plan.tasks_sha256) != (about.configuration, report.tasks_sha256):
                yield f"{PLAN} is not the plan of this report"
            # A --resume that was stopped leaves the earlier report, and replies that it does not have yet.
            resuming = len(plan.environments) > len(starts) and any(trial.error is not None for trial in trials)
            if plan.schema_version != report.schema_version and not resuming:
                yield f"{PLAN} has schema version {plan.schema_version}, and the report {report.schema_version}"
    if (folder / JOURNAL).exists():
        yield from _check_journal(folder / JOURNAL, trials, len(about.resumed), resuming)


def _check_journal(path: Path, trials: Sequence[Trial], kills: int, resuming: bool) -> Iterator[str]:
    expected = {
        prompt_key(prompt): (trial.name, reply)
        for trial in trials
        for prompt, reply in exchanges(trial)
        if reply.error is None and not trial.record
    }
    missing = dict(expected)
    for number, entry in enumerate(journal_entries(read_file(path)), 1):
        if entry is None:
            kills -= 1  # Each kill can cut one line short.
            if kills < 0 and not resuming:
                yield f"line {number} of {JOURNAL} is not a reply"
        elif entry.prompt_sha256 in expected:
            name, reply = expected[entry.prompt_sha256]
            first = missing.pop(entry.prompt_sha256, None)
            if entry.generation != reply and (first or not resuming):
                yield f"line {number} of {JOURNAL} is not the reply of trial {name}"
        elif not resuming:
            yield f"line {number} of {JOURNAL} is the reply of no trial"
    yield from (f"{JOURNAL} lacks the reply of trial {name}" for name, _ in missing.values())
