import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellglass.subjects.skill.reading.shell import split_statements


@pytest.mark.parametrize(
    "statement",
    [
        "a \\\n  --flag",
        "a &&\n  b |\n  c",
        "for x in 1 2; do\n  if a; then\n    echo done\n  fi\ndone",
        "case $x in\n  a) b ;;\n  *) c ;;\nesac",
        "f() {\n  a\n}",
        "function f {\n  a\n}",
        "(\n  a\n)",
        "X=(\n  a\n  b\n)",
        'echo \'one\ntwo\' "three\n$(four ")")"',
        "cat > x <<'END'\nit's (open\nEND",
        'git commit -m "$(cat <<END\nit\'s\nEND\n)"',
        "a # it's a comment",
        "a <input file> [options]",
        "echo $((1 + 2)) ${x:-a b} <(c) 2>&1",
        "it's prose",
        "if this is prose",
    ],
)
def test_a_statement_ends_where_the_shell_would_end_it(statement):
    found = [(part.line, part.text) for part in split_statements(f"# note\n\n{statement}\nnext")]
    assert found == [(2, statement), (3 + statement.count("\n"), "next")]


def test_calls_have_their_words_and_places():
    (statement,) = split_statements("A=1 sort 'a b' <in >out | wc; ls")
    assert [[call.words for call in pipeline] for pipeline in statement.pipelines()] == [
        [["sort", "a b"], ["wc"]],
        [["ls"]],
    ]
    first = statement.calls[0]
    assert (statement.text[first.start : first.end], first.sources) == ("A=1 sort 'a b' <in >out", ["in"])


@given(st.text("ab \n\\'\"`$(){}<>|&;#=\xa0", max_size=60))
def test_any_text_splits_into_parts_of_itself(code):
    assert all(statement.text in code for statement in split_statements(code))


def test_a_line_that_is_read_alone_takes_nothing_from_the_next():
    code = "if a\n" * 8 + "b \\\ncurl c\n"
    assert [(one.line, one.text) for one in split_statements(code)][-1] == (9, "curl c")
