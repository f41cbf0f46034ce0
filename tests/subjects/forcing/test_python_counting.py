"""Python's statements are counted on the host, by parsing alone."""

import ast
import os

import pytest

from bellglass.subjects.forcing.language import Setting, Source
from bellglass.subjects.forcing.python.repair import repair
from bellglass.subjects.forcing.python.rewriter import rewrite, runtime

CODE = '''\
"""No statement."""
from __future__ import annotations
size: int
def total(one,
          other):
    global size
    try:
        size = 1; size = 2
    except KeyError:
        ...
    else:
        return [one,
                other]
'''


def counted(text, **fields):
    return rewrite(Source("run.py", "python", text, **fields), 0)


def test_a_compound_statement_counts_by_its_head():
    assert counted(CODE, line=11).statements == ((14, 15), (17, 17), (18, 18), (18, 18), (19, 19), (22, 23))


@pytest.mark.parametrize(
    ("text", "straight"),
    [("import os\nos.getcwd()", True), ("a or b()", False), ("exit()\nb()", False), ("exec(text)", False)],
)
def test_only_code_that_cannot_leave_anything_out_is_straight(text, straight):
    assert counted(text).straight is straight


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("call(a=1, ...)", "call(a=1)"),
        ("def later():\n    # to do\nrun()", "def later(): ...\n    # to do\nrun()"),
        ("run()\n    again()", "run()\nagain()"),
        ("key = <your key>", "key = placeholder"),
        ("elif ready:\n    run()", "if ready:\n    run()"),
        ("def total(items)", "def total(items): ..."),
        ("# Try it:\n>>> total([1])\n1 item", "# Try it:\ntotal([1])\n"),
    ],
)
def test_an_excerpt_is_mended(text, mended):
    assert (repair(text).text, repair(text).lost) == (mended, ())


def test_only_the_line_that_does_not_parse_is_lost():
    result = repair("first()\nfor each item:\n    second()\nand so on\nthird()")
    assert (result.lost, result.problem) == ((2, 4), "invalid syntax")
    assert ast.unparse(result.tree) == "first()\nif ...:\n    second()\n...\nthird()"


@pytest.mark.parametrize("text", ["(" * 5000, "a" + "+a" * 50_000, "a\0", "not code\n" * 20 + "? ?\n" * 500, "'''"])
def test_hostile_text_counts_as_missed(text):
    found = counted(text)
    assert found.problem
    assert found.statements


def test_code_in_an_encoded_comment_is_counted():
    found = counted("# coding: utf-7\n# +AAo-steal()\n", place="/skill/run.py")
    assert (found.statements, found.problem) == (((1, 1), (2, 2)), "its encoding, utf-7, hides what it says")


def test_the_runtime_parses_on_the_oldest_python():
    files = [one for one in runtime(Setting((), (), True, {}, lambda number: 0)) if one.path.endswith(".py")]
    assert all(ast.parse(one.content, feature_version=(3, 9)).body for one in files)
    assert len(files) > 10


def test_the_runtimes_bytecode_holds_no_path_of_the_host():
    files = list(runtime(Setting([], [], True, {}, lambda number: 0)))
    assert any(one.path.endswith(".pyc") for one in files)
    assert not any(os.fsencode(os.path.dirname(runtime.__code__.co_filename)) in one.content for one in files)
