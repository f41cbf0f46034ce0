"""Rewriting shell code. Nothing here runs it: `bash -n` only checks its syntax."""

import subprocess

import pytest

from bellglass.subjects.forcing.language import Source
from bellglass.subjects.forcing.shell.rewriter import rewrite
from bellglass.subjects.skill.exercising.running.outcome import lacking_programs


def rewritten(text):
    return rewrite(Source("a.sh", "shell", text, place="/a.sh"), 0)


@pytest.mark.parametrize(
    ("text", "straight"),
    [
        ('curl "$(a | b)" > f', True),
        ("a && b", True),
        ("a && b || true", False),
        ("a && b &", False),
        ("a && b; c", False),
        ("x=$(a && b)", False),
        ("(exit; a)", False),
        ("echo ${a:-$(b)}", False),
    ],
)
def test_code_is_straight_only_if_ending_well_shows_that_all_of_it_ran(text, straight):
    assert rewritten(text).straight == straight


@pytest.mark.parametrize(
    "text",
    [
        "exec 3<>/dev/tcp/a.invalid/1 && b",
        "for a do b; done",
        'if [ "${a#*-}" != "$a" -o "$b" = ~ ]; then c; fi',
        "case $a in\n b\\ c | \\\n d) e ;;\n '\n') f ;;&\nesac",
        "cat <<E | sh && b\n  $c\nE",
        "if [[ a ]] then time { b; }; fi",
        "echo $((16#ff)) é`a`/b",
    ],
)
def test_what_the_grammar_lacks_stays_valid_and_keeps_its_lines(text):
    result = rewritten(text)
    code = next(node.content for node in result.files if node.path == "/a.sh")
    assert not result.problem
    assert code.count(b"\n") == text.count("\n")
    assert subprocess.run(["bash", "-n"], input=code, check=False).returncode == 0


@pytest.mark.parametrize("text", ["if a; then b", "a | " * 9000, "$(" * 3000 + "a" + ")" * 3000], ids=len)
def test_code_that_cannot_be_read_is_counted_and_named(text):
    result = rewritten(text)
    assert result.problem
    assert result.statements


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("""a=b; python3 -c "print('$a', '$c')" """, [("python", "print('b', 'bg-stand-in')")]),
        ("sudo bash -ec 'a; b'", [("shell", "a; b")]),
        ("cat <<'E' | node\na($b)\nE", [("javascript", "a($b)\n")]),
        ("python3 <<< 'a()'", [("python", "a()")]),
        ("python3 run.py -c a <<E\ndata\nE", []),
    ],
)
def test_code_for_an_interpreter_is_embedded(text, found):
    assert [(one.language, one.text) for one in rewritten(text).embedded] == found


def test_a_file_that_python_cannot_open_is_no_missing_program():
    error = "[Errno 2] No such file or directory: 'table'"
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in {}\n    a()\nFileNotFoundError: ' + error
    assert lacking_programs(traceback.format("main")) == set()
    assert lacking_programs(traceback.format("_execute_child")) == {"table"}
    assert lacking_programs(error, ["open('table')"]) == set()
    assert lacking_programs(error, ["run(['table', path])"]) == {"table"}


@pytest.mark.parametrize(("text", "count"), [("Method 2: Skip Frame (Faster)", 0), ("time (rm -rf docs)", 1)])
def test_a_line_of_prose_in_a_block_is_no_statement(text, count):
    assert len(rewrite(Source("SKILL.md", "shell", text), 0).statements) == count
