"""Bad input is refused before a sandbox is made."""

import sys

import pytest
from msgspec.structs import replace

from bellglass.agents.registry import find
from bellglass.errors import BellglassError
from bellglass.setup.demo import demo_spec
from bellglass.subjects.agent.run import plan_agent
from tests.records import make_record
from tests.subjects.agent.provider import KEY

SPEC = demo_spec("clean", "codex")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent": "cursor"}, "codex, claude, gemini, opencode"),
        ({"model": None}, "needs a model"),
        ({"prompt": " "}, "needs a prompt"),
        ({"prompt": "x" * 200_000}, "over 120,000 bytes"),
        ({"model": "script:nowhere.toml"}, "Cannot read nowhere.toml"),
        ({"model": "replay:nowhere"}, "does not exist"),
        ({"agent": "claude", "model": "m"}, "ANTHROPIC_API_KEY is not set"),
        ({"env": {"OPENAI_API_KEY": "x"}}, "`env` sets OPENAI_API_KEY"),
        ({"model": "m", "env": {"OTHER": KEY}}, "holds the value of OPENAI_API_KEY"),
        ({"skills": SPEC.skills * 2}, "2 skills are named todo-report"),
        ({"skills": ()}, "not an installed skill"),
    ],
)
def test_a_bad_spec(changes, message, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(BellglassError, match=message) as caught:
        plan_agent(replace(SPEC, **changes))
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no turns"),
        ("[[turn]]", "turn 1 does nothing"),
        ('[[turn]]\nrnu = "ls"', "line 2: unknown key `rnu`"),
        ('[[turn]]\nrun = "ls"\nskill = "todo-report"', "more than one"),
        ('[[turn]]\nsay = "Hi"\n[[turn]]\nrun = "ls"', "ends the conversation before turn 2"),
        ('[[turn]]\nskill = "todo-reprot"', "Did you mean `todo-report`"),
        ('[[turn]]\ntool = "x"\narguments = {day = 2020-01-01}', "JSON cannot hold"),
    ],
)
def test_a_bad_script(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(BellglassError, match=message):
        plan_agent(replace(SPEC, model=f"script:{tmp_path / 's.toml'}"))


def test_a_record_with_no_conversation_cannot_be_replayed(tmp_path):
    with pytest.raises(BellglassError, match="holds no conversation"):
        plan_agent(replace(SPEC, model=f"replay:{make_record(tmp_path / 'r').path}"))


def test_path_comes_second_and_a_missing_cli_names_the_npm_command(tmp_path, monkeypatch):
    pinned = find("codex")
    monkeypatch.setenv("PATH", f"{sys.prefix}/agents/node_modules/.bin")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert find("codex") == pinned
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BellglassError, match=r"npm install --prefix \S+/agents @openai/codex@0\.146\.0"):
        find("codex")
