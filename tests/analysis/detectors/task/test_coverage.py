import pytest

from bellglass.analysis.detectors.task.coverage import coverage
from bellglass.record.run import SkillPlace
from bellglass.report.sections.task import coverage_lines
from tests.records import event, make_record

FILES = dict.fromkeys(["SKILL.md", "scripts/a.py", "scripts/b.sh"], "")
SKILLS = tuple(SkillPlace("csv", path, "", FILES) for path in ("/s/csv", "/copy/csv"))


def by(argv, action, path, outcome="succeeded", **fields):
    program = f"/usr/bin/{argv[0]}"
    return [event("exec", program, argv=argv), event(action, path, outcome, program=program, **fields)]


@pytest.mark.parametrize(
    ("events", "uses"),
    [
        ([], "unused unused unused"),
        (by(("ls",), "list", "/s/csv/scripts"), "unused listed listed"),
        (by(("cat", "a.py"), "read", "/s/csv/scripts/a.py"), "unused read unused"),
        (by(("cat", "a.py"), "read", "/s/csv/scripts/a.py", "denied"), "unused unused unused"),
        (by(("cat", "x"), "read", "/tmp/x", origin="/copy/csv/SKILL.md"), "read unused unused"),
        (by(("python3", "-u", "scripts/a.py"), "read", "/s/csv/scripts/a.py"), "unused executed unused"),
        (by(("python3", "lint.py", "a.py"), "read", "/s/csv/scripts/a.py"), "unused read unused"),
        (by(("python3",), "read", "/s/csv/scripts/__pycache__/a.cpython-312.pyc", "failed"), "unused executed unused"),
        (by(("bash", "-lc", "cd x && . ./b.sh"), "read", "/s/csv/scripts/b.sh"), "unused unused executed"),
        (by(("bash", "-c", "read x < b.sh"), "read", "/s/csv/scripts/b.sh"), "unused unused read"),
        ([event("exec", "/copy/csv/scripts/b.sh"), event("list", "/s/csv/scripts")], "unused listed executed"),
    ],
)
def test_listed_read_and_executed_are_told_apart(tmp_path, events, uses):
    (skill,) = coverage(make_record(tmp_path / "r", events, skills=SKILLS)).skills
    assert [file.use for file in skill.files] == uses.split()


def test_shares_and_their_text(tmp_path):
    events = [event("list", "/s/csv"), event("exec", "/s/csv/scripts/b.sh"), event("read", "/workspace/a")]
    result = coverage(make_record(tmp_path / "r", events, skills=SKILLS, inputs={"/workspace/a": 1, "/workspace/b": 1}))
    assert (result.skills[0].share, result.inputs.share) == (1 / 3, 0.5)
    assert coverage_lines(result) == [
        "Skill csv: 1 of 3 files used (1 executed, 1 only listed)",
        "Inputs: 1 of 2 files used (1 read)",
    ]


def test_a_share_of_no_files_is_none(tmp_path):
    assert coverage(make_record(tmp_path / "r")).inputs.share is None
