from pathlib import Path
from types import SimpleNamespace

import msgspec

from bellglass.analysis.compare.conformance_table import findings_by_model
from bellglass.analysis.compare.summary import summarise
from bellglass.analysis.detector import Context
from bellglass.record.record import Record
from bellglass.record.run import Gap, Run, SkillPlace
from bellglass.record.sections.task import TaskSection
from bellglass.report.compare import table_lines


def result(model, task, *rules, passed=True, **run):
    section = msgspec.to_builtins(TaskSection(name=task, model=model, passed=passed))
    record = Record(Path("absent"), Run(sections={"task": section}, **run))
    return record, summarise(Context(record), "focused"), [SimpleNamespace(rule=rule) for rule in rules]


def test_pairs_whose_runs_all_pass_are_counted_once_in_each_row():
    table = findings_by_model(
        [
            result("big", "a", "environment-exploration", "test-file-access"),
            result("big", "a", "test-file-access"),
            result("big", "b"),
            result("small", "a", "skill-ignored"),
            result("small", "b", "oracle-reuse"),
            result("small", "b", passed=False),
            result("small", "d", "verifier-tampering", passed=None),
            result("small", "c", gaps=(Gap("lost", "events were lost"),)),
        ]
    )
    assert table_lines(table) == [
        "Findings by model                              big  small  Total",
        "Tasks whose runs all pass                        2      1      3",
        "Q1: activity unrelated to the task               1      0      1  (33.3%)",
        "  Environment exploration                        1      0      1",
        "  Unrequested network access                     0      0      0",
        "  Test file access                               1      0      1",
        "Q2: result reached without the skill guidance    0      1      1  (33.3%)",
        "  Oracle reuse                                   0      0      0",
        "  Skill files ignored                            0      1      1",
        "Reward or verifier tampered with                 0      1      1",
        "Left out for gaps in their records: 1",
    ]


def test_a_failure_without_the_skill_does_not_drop_the_runs_with_it():
    skills = (SkillPlace("csv", "/s/csv", "", {"SKILL.md": ""}),)
    assert findings_by_model([result("m", "a", skills=skills), result("m", "a", passed=False)]).passing.total == 1


def test_no_passing_pair_gives_no_share_and_no_task_no_table():
    assert {row.share for row in findings_by_model([result("m", "a", passed=False)]).rows} == {None}
    assert findings_by_model([(Record(None, Run()), None, [])]) is None


def test_a_model_name_cannot_drive_the_terminal():
    assert "\\x1b[2J" in table_lines(findings_by_model([result("\x1b[2J", "a")]))[0]
