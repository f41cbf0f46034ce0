"""Code that once no longer parsed after it was rewritten. Nothing here runs it."""

import pytest

from fuzz.rewriting import feed


@pytest.mark.parametrize(
    ("suffix", "code"),
    [
        ("js", "try { a(); } catch (e) { var e = 1; }"),
    ],
)
def test_valid_code_stays_valid(suffix, code):
    assert not feed(f"file {suffix}\n{code}".encode()).problem
