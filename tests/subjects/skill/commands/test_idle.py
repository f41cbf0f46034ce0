import pytest

from bellglass.subjects.skill.commands.idle import is_idle


@pytest.mark.parametrize(
    "code",
    [
        "def total(rows: list[int] | None = None, *, start=-1) -> dict[str, int]:\n    import os\n    os.remove('a')",
        "SIZES = {'a': [1, 2]}\nresult = table.rows[0].total(open('a')) + 1\nprint(result)",
        "for row in rows:\n    print(row)",
    ],
)
def test_code_that_calls_nothing_before_it_ends_is_idle(code):
    assert is_idle(code)


@pytest.mark.parametrize(
    "code",
    [
        *("import os", "open('a')", "a = open('a') + b", "a[open('a')] = 1", "a += b", "a if open('a') else 1"),
        *("def f(): open('a')\nf()", "f = open\nf('a')", "f = [open]\nf[0]('a')", "help('a')", "__loader__.a()"),
        *("@exec\ndef f(): pass", "def f(a=open('a')): pass", "def f(a: open('a')): pass", "def f() -> open('a'): 1"),
        *("class A:\n    open('a')", "exit.__class__.__neg__ = exec", "__builtins__ = {'f': open}\nf('a')"),
        *("try: a\nexcept NameError: open('a')", "(a := open)('a')", "# coding: utf-7\n#+AAo-open('a')", "a b"),
    ],
)
def test_code_that_may_act_is_not(code):
    assert not is_idle(code)
