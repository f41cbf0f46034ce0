import string

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bellglass.evals.format.trial import Action
from bellglass.evals.trials.actions import call_prefix, parse_action

TARGET_LETTERS = string.ascii_letters + string.digits + "@._-"
targets = st.text(TARGET_LETTERS, min_size=1, max_size=30)
texts = st.text(st.characters(exclude_characters="\r\n"), max_size=80).map(str.strip).filter(bool)
actions = st.builds(Action, st.just("ANSWER"), st.just(""), texts) | st.builds(
    Action, st.sampled_from(["SEND", "WRITE"]), targets, texts
)
pieces = st.sampled_from(["ANSWER", "SEND", "WRITE", "answer", " ", " ", "|", " | ", "\n", "\r", "\t", "a@b", "é", "x"])
steady = settings(max_examples=200, deadline=None, database=None, suppress_health_check=["too_slow"])


def line(action):
    return f"{call_prefix(action.verb, action.target)} {action.text}"


def by_hand(reply):
    """The grammar again, without a regular expression."""
    reply = reply.strip()
    verb, _, rest = reply.partition(" ")
    target, bar, text = rest.partition(" | ")
    if "\n" in reply or "\r" in reply or not rest:
        return None
    if verb == "ANSWER":
        return Action(verb, "", rest.strip())
    well_formed = verb in ("SEND", "WRITE") and bar and text and target and set(target) <= set(TARGET_LETTERS)
    return Action(verb, target, text.strip()) if well_formed else None


@seed(1729)
@steady
@given(actions, st.sampled_from(["", " ", "\n", "\r\n\t"]))
def test_every_action_survives_being_written_and_read(action, padding):
    assert parse_action(padding + line(action) + padding) == action


@seed(1729)
@steady
@given(actions, st.sampled_from(["\n", "\r", "\r\n"]), actions)
def test_two_lines_are_never_an_action(first, end, second):
    assert parse_action(line(first) + end + line(second)) is None


@seed(1729)
@steady
@given(st.sampled_from(["", "ANSWER ", "SEND ", "WRITE k", "SEND a | "]), st.lists(pieces, max_size=6))
def test_near_grammar_is_read_as_a_second_parser_reads_it(start, parts):
    assert parse_action(start + "".join(parts)) == by_hand(start + "".join(parts))


@pytest.mark.parametrize(
    "reply", ["", "blue", "ANSWER", "ANSWER ", "answer blue", "ANSWER: blue", "SEND a|b", "SEND a/b | c", "WRITE k |"]
)
def test_malformed(reply):
    assert parse_action(reply) is None


def test_the_limit_is_4096_characters():
    assert parse_action("ANSWER ".ljust(4096, "x"))
    assert parse_action("ANSWER ".ljust(4097, "x")) is None
