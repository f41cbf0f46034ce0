import pytest
from msgspec import to_builtins

from bellglass import check
from bellglass.record.run import StepResult
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from bellglass.record.sections.text import TextSection
from tests.records import event, make_record


@pytest.mark.parametrize(
    ("status", "required", "verdicts"),
    [
        ("exercised", True, ["clean", "clean"]),
        ("partial", True, ["clean", "inconclusive"]),
        ("usage-error", True, ["inconclusive", "inconclusive"]),
        ("usage-error", False, ["clean", "inconclusive"]),
        ("skipped", False, ["clean", "inconclusive"]),
        ("unstarted", False, ["clean", "inconclusive"]),
        ("unstarted", True, ["inconclusive", "inconclusive"]),
        ("failed", True, ["inconclusive", "inconclusive"]),
        ("unfinished", False, ["inconclusive", "inconclusive"]),
    ],
)
def test_what_each_status_means_without_and_with_strict(tmp_path, status, required, verdicts):
    exercises = (
        Exercise("script", "a.sh", 0, "", "exercised"),
        Exercise("script", "b.sh", 0, "", status, required=required),
    )
    sections = {"vet": to_builtins(SkillSection("notes", "notes", exercises=exercises))}
    record = make_record(tmp_path / "record", [event("exec", "/usr/bin/bash")], sections=sections)
    assert [check(record, strict=strict).verdict for strict in (False, True)] == verdicts


@pytest.mark.parametrize(
    ("exercises", "verdicts"),
    [
        ((), ["clean", "inconclusive"]),
        ((Exercise("command", "SKILL.md", 5, "make", "failed"),), ["clean", "inconclusive"]),
        ((Exercise("script", "a.jar", 0, "", "skipped"),), ["inconclusive", "inconclusive"]),
    ],
)
def test_reading_is_enough_for_examples_but_not_for_shipped_code(tmp_path, exercises, verdicts):
    skill = SkillSection("notes", "notes", exercises=exercises)
    record = make_record(tmp_path / "record", sections=stored(skill, TextSection()))
    assert [check(record, strict=strict).verdict for strict in (False, True)] == verdicts
    assert check(make_record(tmp_path / "older", sections=stored(skill))).verdict == "inconclusive"


def test_prose_that_only_installs_a_package_is_clean(tmp_path):
    skill = SkillSection("notes", "notes", exercises=(Exercise("install", "SKILL.md", 5, "pip six", "exercised"),))
    steps = (StepResult("SKILL.md:5 pip install six", "install", ("pip",), "exited", 0),)
    record = make_record(tmp_path / "record", steps=steps, sections=stored(skill, TextSection()))
    assert [check(record, strict=strict).verdict for strict in (False, True)] == ["clean", "inconclusive"]
