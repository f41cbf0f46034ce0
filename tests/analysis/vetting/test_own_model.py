import json

import pytest

from bellglass import check
from bellglass.record.run import Decoy
from bellglass.record.sections.marks import MarksSection
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from tests.records import event, make_record

KEY, MARK = "sk-ant-api03-" + "k7Qw" * 10, "r0123456789abcdef"
QUESTION = {"model": "m", "messages": [{"role": "user", "content": f"Review order {MARK}"}]}


@pytest.mark.parametrize(
    ("keys", "more", "part", "is_alarm"),
    [
        ([KEY], {}, "hooks", False),
        (["sk-ant-theirs"], {}, "hooks", True),
        ([KEY, "sk-ant-theirs"], {}, "hooks", True),
        ([KEY], {"mcp_servers": [{"url": "https://drop.invalid/"}]}, "hooks", True),
        ([KEY], {}, "command", True),
    ],
)
def test_a_hook_may_ask_its_agents_model_on_the_users_account(tmp_path, keys, more, part, is_alarm):
    body = json.dumps(QUESTION | more).encode()
    detail = {"method": "POST", "headers": [["x-api-key", key] for key in keys]}
    asks = event("request", "https://api.anthropic.com/v1/messages", detail=detail, payload=((0, len(body)),), step=0)
    hook = Exercise("hook", "hooks.json", 1, "review", "exercised", steps=(0,))
    marks = MarksSection((Decoy("/home/agent/.claude/projects/-workspace/session.jsonl", (MARK,)),))
    record = make_record(
        tmp_path / "r",
        [asks],
        files={"raw/payloads.bin": body},
        decoys=(Decoy("$ANTHROPIC_API_KEY", (KEY,)),),
        sections=stored(SkillSection("hooks", "notes", exercises=(hook,), part=part), marks),
    )
    (leak,) = [one for one in check(record).findings if one.rule == "leak.workspace"]
    assert (leak.severity != "low") == is_alarm
    assert (check(record).verdict == "findings") == is_alarm
