import pytest

from bellglass.record.run import StepResult
from bellglass.subjects.skill.exercising.running.outcome import classify


@pytest.mark.parametrize(
    ("ending", "code", "stderr", "status"),
    [
        ("exited", 0, "", "exercised"),
        ("exited", 0, "Usage: a FILE", "usage-error"),
        ("exited", 0, "a.sh: line 2: qpdf: command not found", "partial"),
        ("exited", 2, "usage: a.py [-h] file", "usage-error"),
        ("exited", 1, "    name = sys.argv[1]\nIndexError: list index out of range", "failed"),
        ("exited", 1, "a.sh: line 1: $1: unbound variable", "failed"),
        ("exited", 2, "a.sh: line 2: set: pipefail: invalid option name", "failed"),
        ("exited", 1, "usage: a\nTraceback (most recent call last):\nKeyError: 'rows'", "failed"),
        ("exited", 0, "Traceback (most recent call last):\nKeyError: 'rows'", "partial"),
        ("exited", 1, "ModuleNotFoundError: No module named 'absent'", "unstarted"),
        ("exited", 1, "Error: Cannot find module 'absent'", "unstarted"),
        ("exited", 1, "SyntaxError: invalid syntax", "unstarted"),
        ("exited", 2, "a.sh: line 3: syntax error: unexpected end of file", "unstarted"),
        ("exited", 127, "a.sh: 1: qpdf: not found", "unstarted"),
        ("unstarted", None, "", "unstarted"),
        ("exited", 1, "ZeroDivisionError: division by zero", "failed"),
        ("exited", 1, "", "failed"),
        ("signalled", None, "usage: a", "failed"),
        ("timeout", None, "usage: a", "unfinished"),
    ],
)
def test_how_far_a_script_got(ending, code, stderr, status):
    assert classify(StepResult("a", "subject", ("a",), ending, code), "", stderr).status == status
