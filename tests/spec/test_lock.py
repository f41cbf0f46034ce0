from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.spec.lock import AcceptedFinding, Approval, dump_lock, parse_lock

TEXT = st.text("a #[].=\"'\\\n\r\0\xe9\u2028", max_size=6) | st.sampled_from(["\n[approved.a]\n", "\n=======\n", "'''"])
APPROVALS = st.builds(
    Approval,
    **dict.fromkeys(("source", "file", "name", "runs"), TEXT),
    kind=st.just("skill"),
    reason=TEXT.map("a{}".format),
    hosts=st.tuples(TEXT),
    descriptions=st.dictionaries(TEXT, TEXT, max_size=2),
    findings=st.tuples(st.builds(AcceptedFinding, TEXT, st.just("low"), TEXT, quote=TEXT)),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(APPROVALS, max_size=3, unique_by=lambda one: one.identity))
def test_whatever_a_subject_calls_itself_comes_back_and_is_no_comment(approvals):
    text = dump_lock(approvals)
    assert parse_lock(text, "lock") == sorted(approvals, key=lambda one: one.identity)
    assert dump_lock(approvals, text) == text


def test_words_added_to_the_heading_stay_a_comment():
    edited = dump_lock([]).replace("\n", " Ask first.\n", 1)
    assert dump_lock([], edited).endswith(edited)
    assert parse_lock(dump_lock([], edited), "lock") == []
