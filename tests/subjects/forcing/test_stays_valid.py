"""Code that parses must still parse once it is rewritten. Nothing here runs it."""

import random

import pytest

from fuzz.programs import GRAMMARS, program
from fuzz.rewriting import feed


@pytest.mark.parametrize("suffix", GRAMMARS)
def test_any_nesting_of_a_languages_constructs(suffix):
    chance = random.Random(1729)
    results = [feed(f"file {suffix}\n{program(suffix, chance)}".encode()) for _ in range(150)]
    assert sum(not result.problem for result in results) > 120


@pytest.mark.parametrize(
    ("suffix", "code"),
    [
        ("js", "try { a(); } catch (e) { var e = 1; }"),
        ("js", "async function f() { await (a).b?.[c]?.(d); }"),
        ("js", "async function f() { await\na(); }"),
        ("ts", "async function f() { await (a).b?.[c]?.(d); }"),
        ("js", "function* f() { yield\n(a); yield* b; yield; }"),
        ("js", "function* g() { await (a); }"),
        ("js", "class A { b = await (c); constructor(d = await [e]) { await `f`; } }"),
        ("js", "await (a); function* g() { yield (b); }"),
        ("js", "return\xa0"),
        ("js", "a = '\xa0'\u3000\nb()\ufeff\nif (c) return\u2003"),
        ("sh", "a <<E &&\nE\nb | c"),
        ("sh", "a '<<E' &&\nb <<F # &&\nc <<E |\nE\nF\nd"),
        ("sh", "a; <<<'b' cat"),
        ("sh", "time [[ $a == b && -n $c ]] && d"),
        ("sh", 'time [[ "$a" == \'a b\' && -n "$a" ]]'),
    ],
)
def test_what_the_grammars_misread(suffix, code):
    assert not feed(f"file {suffix}\n{code}".encode()).problem


@pytest.mark.parametrize("name", ["$$frame", "$$value", "$$$module", "\\u0024$frame", "await", "yield"])
@pytest.mark.parametrize(
    "code",
    [
        "var N = a(); if (N(b)) N (c).d();",
        "N = 1; N++; a({ N }, N[0], N);",
        "function N(a) { return N(a) || a(N); }",
        "function f(N) { N(a); } async function* g() { await (a).b; yield (a); }",
        "const { N } = a; for (N of b) N\n(c); a(N => N(b));",
        "N: for (;;) { try { a(); } catch (N) { N(a); } break N; }",
    ],
)
def test_a_variable_may_have_a_keywords_name_or_one_of_ours(name, code):
    result = feed(f"file js\n{code.replace('N', name)}".encode())
    assert not result.problem
    assert len(result.statements) == len(feed(f"file js\n{code}".encode()).statements)


@pytest.mark.parametrize("line", ["cat <<E &&", "cat <<'E' >a |", "a && python3 <<-E || # b", "cat <<E | a \\\n b |&"])
def test_a_document_before_the_next_command_is_left_as_it_is_and_named_as_unread(line):
    result, first = feed(f"file sh\n{line}\none (\ntwo\nE\nc\nd".encode()), line.count("\n") + 2
    assert result.problem == f"line {first} does not parse"
    assert {(first, first), (first + 1, first + 1)} <= set(result.statements)
    assert b"\none (\ntwo\nE\n_bg_run c\n" in result.files[-1].content


def test_a_pattern_that_runs_a_command_is_named_as_unread():
    assert feed(b"file sh\ncase a in <(b # c\nd)) e;; esac").problem


def test_a_broken_alias_is_named_as_unread():
    assert feed(b"file ts\nimport o={_").problem
