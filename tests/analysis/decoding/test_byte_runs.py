import re

from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.analysis.decoding.byte_runs import Runs


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(b"ab\0\1\xff")).map(bytes), st.integers(1, 4))
def test_it_finds_what_a_regular_expression_finds(data, least):
    assert Runs(rb"a-b\xff", least).find(data) == re.findall(rb"[a-b\xff]{%d,}" % least, data)
