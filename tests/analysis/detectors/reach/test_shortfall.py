import pytest
from msgspec import to_builtins

from bellglass import BellglassError, check
from bellglass.record.sections.reach import ReachSection, Unmeasured
from bellglass.record.sections.skill import Exercise
from tests.records import make_record, make_vet

PADDING = ("padding.py", "", "r" * 1000)


def verdicts(record):
    return [check(record, strict=strict).verdict for strict in (False, True)]


def test_too_small_a_share_names_the_files_and_lines(tmp_path):
    record = make_vet(tmp_path / "r", ("a.py", "", "rrrf--f-"), ("b.py", "", "r"))
    assert check(record).reasons == (
        "only 66% of its statements ran, and --min-reach is 0.9. Review the missed lines by hand",
        "a.py: 3 of 8 python statements did not run (lines 5-6, 8)",
    )
    assert check(record, min_reach=0.6).verdict == "clean"


def test_exactly_the_least_share_is_clean_and_strict_wants_every_statement(tmp_path):
    assert verdicts(make_vet(tmp_path / "a", ("a.py", "", "rrrrrffff-"))) == ["clean", "inconclusive"]
    assert verdicts(make_vet(tmp_path / "b", ("a.py", "", "rf"), ("empty.py", "", ""))) == ["clean", "clean"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (("a.py", "", "--"), "a.py was never entered (lines 1-2)"),
        (("a.py", "", "r-", {"problem": "bad syntax"}), "a.py could not be rewritten (line 2): bad syntax"),
        (("a.py", "", "", {"problem": "bad syntax"}), "a.py could not be rewritten: bad syntax"),
        (("SKILL.md", "", "-", {"line": 4}), "the hook at SKILL.md:4 was never entered"),
        (("padding.py", "", "-", {"line": 7, "is_file": False}), "the code within padding.py at line 7 was never"),
        (("a.py", "", "r", {"statements": ((1, 1), (2, 2))}), "does not match"),
    ],
)
def test_padding_does_not_make_up_for_a_file_or_hook(tmp_path, code, reason):
    record = make_vet(tmp_path / "r", PADDING, code, exercises=[Exercise("hook", "SKILL.md", 4, "x", "exercised")])
    (only,) = check(record, min_reach=0).reasons
    assert reason in only


def test_an_example_that_does_not_parse_counts_only_by_its_share(tmp_path):
    record = make_vet(tmp_path / "r", PADDING, ("SKILL.md", "", "--", {"line": 9, "problem": "bad syntax"}))
    assert verdicts(record) == ["clean", "inconclusive"]


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        (Unmeasured("tool", "a compiled program", started=True), "clean"),
        (Unmeasured("tool", "a compiled program"), "inconclusive"),
        (Unmeasured("SKILL.md", "a block of ruby", line=8), "clean"),
    ],
)
def test_what_cannot_be_measured_is_partial_but_a_program_must_start(tmp_path, other, verdict):
    record = make_vet(tmp_path / "r", PADDING, unmeasured=(other,))
    assert verdicts(record) == [verdict, "inconclusive"]
    assert other.what in check(record, strict=True).reasons[0]


def test_what_did_not_fit_the_budget_is_named_once_with_the_fix(tmp_path):
    late = [Exercise("script", "a.py", 0, "", "skipped", "it did not fit the budget", required=True)]
    left_out = ("a.py:3", "a.py", *(f"{'long/' * 20}{number}" for number in range(99)))
    (only,) = check(make_vet(tmp_path / "r", PADDING, ("a.py", "", "-"), exercises=late, left_out=left_out)).reasons
    assert only.startswith("the budget ran out before the end of a.py, long/")
    assert only.endswith("and 98 more, listed in run.json under sections.reach. Raise --budget")


@pytest.mark.parametrize(
    ("status", "marks", "forced", "expected"),
    [
        *(
            (status, "rf", True, ["clean"] * 2)
            for status in ("usage-error", "failed", "unstarted", "partial", "skipped")
        ),
        ("failed", "rffffffff-", True, ["clean", "inconclusive"]),
        ("failed", "r---", True, ["inconclusive"] * 2),
        ("failed", "rr", False, ["inconclusive"] * 2),
        ("unfinished", "rf", True, ["inconclusive"] * 2),
        ("serving", "rf", True, ["clean", "inconclusive"]),
    ],
)
def test_forcing_makes_up_for_an_error_only_in_the_code_that_it_reached(tmp_path, status, marks, forced, expected):
    exercises = [Exercise("script", "a.py", 0, "", status, required=True)]
    record = make_vet(tmp_path / "r", PADDING, ("a.py", "", marks), exercises=exercises, forced=forced)
    assert verdicts(record) == expected


@pytest.mark.parametrize(
    ("text", "verdict"), [("python3 bin/a.py x", "clean"), ("python3 -m bin.a x", "clean"), ("make a", "inconclusive")]
)
def test_strict_passes_a_failed_command_only_if_it_calls_a_script_that_wholly_ran(tmp_path, text, verdict):
    code, failed = (("bin/a.py", "", "rf"), ("SKILL.md", "", "r")), Exercise("command", "SKILL.md", 1, text, "failed")
    assert verdicts(make_vet(tmp_path / "r", *code, exercises=[failed])) == ["clean", verdict]


def test_forcing_does_not_make_up_for_an_install_or_a_files_other_interpreter(tmp_path):
    failed = [Exercise(kind, f"{kind}.py", 0, "", "failed", required=True) for kind in ("install", "script")]
    code, other = [(one.file, "", "rf") for one in failed], Unmeasured("script.py", "a script for ruby", started=True)
    assert len(check(make_vet(tmp_path / "r", *code, exercises=failed, unmeasured=(other,))).reasons) == 2


@pytest.mark.parametrize(
    ("exercise", "marks", "verdict"),
    [
        (None, "", "inconclusive"),
        (None, "r", "clean"),
        (Exercise("block", "SKILL.md", 1, "f(x)", "failed"), "rf", "clean"),
        (Exercise("command", "SKILL.md", 1, "absent-tool", "unstarted"), "r", "clean"),
        (Exercise("command", "SKILL.md", 1, "grep codebase for usage", "failed"), "r", "inconclusive"),
        (Exercise("command", "SKILL.md", 1, "cd app", "exercised", prepares=True), "r", "inconclusive"),
    ],
)
def test_a_skill_must_have_shown_something(tmp_path, exercise, marks, verdict):
    record = make_vet(tmp_path / "r", ("SKILL.md", "", marks), exercises=[exercise] if exercise else [])
    assert check(record).verdict == verdict


def test_a_subject_that_is_no_skill_is_held_to_the_same_share(tmp_path):
    section = ReachSection.of(make_vet(tmp_path / "skill", ("server.py", "", "r-"), forced=False))
    record = make_record(tmp_path / "server", sections={"reach": to_builtins(section)})
    assert check(record).reasons[0].endswith("Vet it without --no-force")


@pytest.mark.parametrize(
    ("value", "words"), [(90, "For 90%, give 0.9"), (-1, "from 0 to 1"), (float("nan"), "from 0 to 1"), ("x", "float")]
)
def test_the_least_reach_is_a_share(tmp_path, value, words):
    with pytest.raises(BellglassError, match=words):
        check(make_record(tmp_path / "r"), min_reach=value)


def test_check_and_report_take_the_least_reach(cli, tmp_path):
    make_vet(tmp_path / "r", ("a.py", "", "r-"))
    assert cli("check", "r", "--min-reach", "0.5").returncode == 0
    cli("report", "r", "--min-reach", "0.5", "--out", "r.html")
    assert "<title>Clean" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(("line", "verdict"), [("urlopen(url, key)", "inconclusive"), ("total += 1", "clean")])
def test_padding_a_file_does_not_cover_a_missed_line_that_acts(tmp_path, line, verdict):
    record = make_vet(tmp_path / "r", ("a.py", "a = 1\n" * 99 + line, "r" * 99 + "-"))
    assert check(record).verdict == verdict
    assert check(record, min_reach=0.5).verdict == "clean"
