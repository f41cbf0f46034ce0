import pytest
from msgspec import to_builtins

from bellglass import check
from bellglass.record.sections.skill import Exercise, SkillSection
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
