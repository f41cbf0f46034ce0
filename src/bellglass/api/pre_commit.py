"""`vet --pre-commit`: the skills that changed files are part of, read and not run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.detectors.skill.exercised import unrun_code
from bellglass.analysis.judge import judge_all
from bellglass.analysis.judgement import Judgement
from bellglass.api.judging import Format, Reports, render
from bellglass.api.output import Output
from bellglass.api.vetting import vet
from bellglass.record.record import Record
from bellglass.record.sections.skill import SkillSection
from bellglass.scratch import scratch_folder
from bellglass.subjects.budget import quiet
from bellglass.subjects.plugin.enclosing import changed

_PASSED = "Nothing in the text fails the commit. The code was not run, so vet it in a sandbox too."


def vet_changed(
    files: Sequence[Path],
    flags: Mapping[str, Any],
    out: Path | None,
    criteria: Criteria,
    form: Format,
    reports: Reports,
    verbose: bool = False,
) -> Output:
    """Give the usual verdict, but pass code that was not run: no commit could put that right."""
    skills = list(changed(files))
    if not skills:
        return Output(notes=["No file is part of a skill or a plugin."])
    with scratch_folder() as scratch:
        records = vet(skills, {**flags, "text_only": True}, out or scratch / "records", None, criteria, quiet)
        results = judge_all(records, criteria)
        reports.write(results)
        output = render(results, form, kept=out is not None, verbose=verbose)
    if output.exit_code and passes(results, criteria):
        return Output(output.text, 0, [_PASSED])
    return output


def passes(results: Sequence[tuple[Record, Judgement]], criteria: Criteria) -> bool:
    return not criteria.strict and all(_passes(*result) for result in results)


def _passes(record: Record, judgement: Judgement) -> bool:
    """A finding fails, and so does text that could not be read."""
    section = SkillSection.of(record)
    return section is not None and set(judgement.reasons) <= set(unrun_code(section))
