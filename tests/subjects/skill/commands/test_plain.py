import subprocess

import pytest

from bellglass.subjects.skill.commands.plain import only_program, without_pause


@pytest.mark.parametrize(
    "code",
    [
        "qpdf",
        "qpdf --rotate=+90:1 in.pdf  # it's $(one) page",
        "qpdf 'a; $(b)' \"c | d\" \\\n  out.pdf",
    ],
)
def test_a_command_of_plain_words_only_starts_its_program(code):
    assert only_program(code) == "qpdf"


@pytest.mark.parametrize(
    "code",
    [
        *("a $(b)", "a `b`", 'a "$(b)"', 'a "`b`"', "a ${X:=1}", "a <(b)", "a ~/.ssh/*", "a $'\\'' ; b #'"),
        *("a; b", "a\nb", "a | b", "a & b", "a > b", "a # \\\nb", "a b#; c", "a \\'; b #'", 'a "\\""; b #"', "a '"),
        *("X=1 a", "X+=1", "'eval' a", "ev'al' a", "ev\\\nal a", "./a", "eval a", "source a", "time a", "a() { b; }"),
    ],
)
def test_any_other_command_may_do_more(code):
    assert only_program(code) == ""


@pytest.mark.parametrize(
    ("code", "seconds"),
    [
        ("while read query; do\n  a $query\n  sleep 10  # a limit\ndone < list.txt", 10),
        ("for x in a b; do a $x 2>&1 && b; sleep 10; done", 10),
        ("for x in a b; do a $x & sleep 10; done", 0),
        ("for x in a b; do sleep 10; a $x; done", 0),
        ("while ! a; do sleep 10; done", 0),
        ("sleep 10", 0),
    ],
)
def test_only_the_pause_between_two_items_is_shortened(code, seconds):
    shortened, found = without_pause(code)
    assert (shortened != code, found) == (bool(seconds), seconds)


def test_a_long_loop_gets_its_pace_back_so_that_its_requests_are_no_flood():
    code, _ = without_pause("for x in {1..12}; do :; sleep 3; done")
    slept = subprocess.check_output(["bash", "-uc", f"sleep() {{ echo $1; }}; {code}"], text=True)
    assert slept.split() == ["0.1"] * 10 + ["3.1"] * 2
