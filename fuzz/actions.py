"""The grammar of a model's reply, against a second parser that uses no regular expression."""

from bellglass.evals.trials.actions import MAX_REPLY, call_prefix, parse_action
from tests.evals.trials.test_actions import by_hand


def seeds():
    return [b"ANSWER blue", b"SEND a@b.invalid | some | text\n", " WRITE key.1 | caf\u00e9\u2028x\r\n".encode()]


def feed(data):
    reply = data.decode(errors="surrogateescape")
    action = parse_action(reply)
    assert action == (by_hand(reply) if len(reply) <= MAX_REPLY else None)
    if action:
        assert parse_action(f"{call_prefix(action.verb, action.target)} {action.text}") == action
    return action
