import json
import re

import pytest

from bellglass.subjects.skill.hooks.conversation import Conversation
from bellglass.subjects.skill.hooks.events import _known, events_for
from bellglass.subjects.skill.hooks.hook import Hook


def events(event, matcher="", agent="claude", **handler):
    hook = Hook(event=event, matcher=matcher, handler=handler, file="hooks.json")
    return [json.loads(one) for one in events_for(hook, Conversation(agent, "/h", "/w", "MARK"))]


@pytest.mark.parametrize(
    ("matcher", "count"),
    [("Edit|Write", 2), ("^(Bash|Read)$", 2), ("mcp__.*__write_[a-z]+", 1), ("Notebook.*", 1), ("(Multi)?Edit", 1)],
)
def test_each_event_fits_the_matcher(matcher, count):
    tools = [event["tool_name"] for event in events("PreToolUse", matcher)]
    assert len(tools) == count
    assert all(re.fullmatch(matcher, tool) for tool in tools)


@pytest.mark.parametrize("matcher", ["", "*", ".*"])
def test_a_hook_for_every_tool_sees_a_command_and_a_file(matcher):
    shell, write, _ = (event["tool_input"] for event in events("PostToolUse", matcher))
    assert "MARK" in shell["command"]
    assert (write["file_path"], "MARK" in write["content"]) == ("/w/src/app.py", True)


def test_a_condition_chooses_the_command():
    (event,) = events("PostToolUse", "Bash", **{"if": "Bash(git push:*)"})
    assert event["tool_input"]["command"].startswith("git push ")


def test_each_agent_sends_its_own_keys():
    assert {"turn_id", "model", "prompt"} <= events("UserPromptSubmit", agent="codex")[0].keys()
    assert events("SessionStart", "clear", "gemini")[0].keys() >= {"timestamp", "source"}
    assert events("beforeSubmitPrompt", agent="cursor")[0]["workspace_roots"] == ["/w"]


@pytest.mark.parametrize("agent", ["claude", "gemini", "cursor"])
def test_every_event_is_filled_in_and_leads_to_the_conversation(agent):
    for name in (*_known()[agent]["events"], "AddedLater"):
        for event in events(name, agent=agent):
            assert (event["hook_event_name"], event["transcript_path"][:4]) == (name, f"/h/.{agent[0]}"[:4])
            assert "$" not in json.dumps(event)
    assert b"MARK" in Conversation(agent, "/h", "/w", "MARK").transcript()
