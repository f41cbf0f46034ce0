from msgspec import to_builtins

from bellglass.record.sections.skill import Exercise, SkillSection
from bellglass.report.sections.skill import lines
from tests.records import make_record


def test_a_long_list_lists_shortfalls_first_and_prints_no_control_character(tmp_path):
    exercises = [Exercise("command", "SKILL.md", line, "ls", "exercised") for line in range(1, 60)]
    exercises.append(Exercise("command", "SKILL.md", 60, "tool \x1b[2J", "unstarted", "tool is not installed"))
    section = to_builtins(SkillSection("notes", "notes", exercises=tuple(exercises)))
    shown = lines(make_record(tmp_path / "record", sections={"vet": section}))
    assert shown[1:3] == [
        "  Commands in the text: 59 exercised, 1 could not start",
        "    could not start  SKILL.md:60  tool \\x1b[2J  (tool is not installed)",
    ]
    assert "20 more" in shown[-1]
