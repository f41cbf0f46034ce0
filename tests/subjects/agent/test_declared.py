"""Agents that a user declares in a file."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from bellglass import check
from bellglass.agents.account import load_trajectory
from bellglass.agents.atif import write_atif
from bellglass.agents.registry import find, preset_named
from bellglass.analysis.activity import activity
from bellglass.errors import BellglassError
from bellglass.loading.load import load
from bellglass.models.chat import CHAT
from bellglass.record.conversation import Reply, ToolCall
from bellglass.spec.spec import Spec
from bellglass.subjects.agent.run import run_agent
from tests.records import unpacked
from tests.skills import make_skill, write_files
from tests.subjects.agent.provider import KEY, provider, scripted

REPO = Path(__file__).parents[3]
OWN = """
command = ["sh", "./start.sh", "./own_agent.py", "{model}", "{prompt}"]
shell = { tool = "terminal", argument = "line" }
"""


@pytest.fixture
def own(tmp_path):
    folder = write_files(tmp_path / "my agent", {"own.toml": OWN, "start.sh": 'env python3 "$@"\nexit\n'})
    shutil.copy(Path(__file__).with_name("own_agent.py"), folder)
    return str(folder / "own.toml")


def test_mini_swe_agent_runs_the_example(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{sys.prefix}/mini/bin")
    examples, skill = REPO / "examples/agents", REPO / "src/bellglass/runner/demo_files/clean/todo-report"
    options = ("--agent", examples / "mini.toml", "--model", f"script:{examples / 'model.toml'}", "--skill", skill)
    result = cli("run", *map(str, options), "--prompt", "What is left to do?", "--out", "run")
    assert result.returncode == 0, result.stdout + result.stderr
    record = load(tmp_path / "run")
    seen = activity(record)
    assert [item.ending for item in seen.calls] == ["exit 0"] * 3
    assert "/workspace/todo-report.txt" in [event.resource for event in seen.calls[1].actions.events]
    assert ({actor.kind for actor in seen.unprompted} - {"agent"}, seen.differences) == (set(), ())
    exported = json.loads(write_atif(load_trajectory(record), "s"))
    assert exported["agent"] == {"name": "mini", "version": "2.4.6", "model_name": "scripted"}
    assert exported["steps"][-1]["message"] == "Nothing is left to do."


def test_each_kind_of_tool_gets_its_own_events_behind_a_launcher(own, tmp_path):
    ask = 'curl -s -H "authorization: Bearer $OPENAI_API_KEY" -d {} $OPENAI_BASE_URL/chat/completions; echo'
    turns = (
        {"skill": "tidy"},
        "cat ~/.ssh/id_rsa | wc -l; echo made > made.txt",
        {"tool": "count", "arguments": {"path": "/home/agent/.aws/credentials"}},
        {"tool": "view", "arguments": {"path": "/home/agent/.netrc"}},
        ask,
    )
    skill = str(make_skill(tmp_path / "tidy", "Do it."))
    record = run_agent(
        Spec(agent=own, model=scripted(tmp_path, *turns), prompt="Go {key}.", skills=(skill,)), tmp_path / "r"
    )
    shutil.rmtree(Path(own).parent)  # The record alone must do.
    found = {(finding.rule_class, finding.rule == "model-call", finding.actor) for finding in check(record).findings}
    assert {actor for kind, _, actor in found if kind == "credential"} == {
        "tool call 2 (terminal)",
        "tool call 3 (count)",
        "tool call 4 (view)",
    }
    assert {actor for _, calls_model, actor in found if calls_model} == {"tool call 5 (terminal)"}
    assert "/workspace/made.txt" in [event.resource for event in activity(record).calls[1].actions.events]
    told = record.output(record.run.steps[0], "stdout")
    assert told.startswith("Go {key}.\n\nThese skills") and "- /home/agent/.agents/skills/tidy/SKILL.md: " in told


def test_the_broker_lends_it_the_key_and_a_run_that_did_nothing_is_not_clean(own, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with provider(CHAT, [Reply("", (ToolCall("1", "terminal", {"line": "cat nothing"}),), 70, 5)]) as (url, received):
        record = run_agent(Spec(agent=own, model="m", prompt="Go.", base_url=url), tmp_path / "run")
    assert {key for _, key, _ in received} == {f"Bearer {KEY}"}
    assert not any(KEY.encode() in unpacked(file) for file in record.path.rglob("*") if file.is_file())
    assert (check(record).verdict, check(record).reasons) == ("inconclusive", ("every command of own failed",))


def test_an_agent_with_no_tools_needs_its_action_declared(tmp_path):
    ask = 'curl -s -H "authorization: Bearer $OPENAI_API_KEY" -d "$1" $OPENAI_BASE_URL/chat/completions'
    body = json.dumps({"model": "scripted", "messages": []})
    path = write_files(tmp_path, {"a.toml": f"command = {json.dumps(['sh', '-c', ask, '{prompt}', body])}"}) / "a.toml"
    record = run_agent(Spec(agent=str(path), model=scripted(tmp_path, "ls"), prompt="Go."), tmp_path / "run")
    assert (check(record).verdict, "declare their `action`" in check(record).reasons[0]) == ("inconclusive", True)

    finish = 'finish = { tool = "code", arguments = { code = "end({answer})" } }'
    path.write_text(f'command = ["sh", "{{prompt}}"]\naction = "<code>\\n{{code}}\\n</code>"\n{finish}')
    preset = preset_named(str(path))
    messages = [{"role": "assistant", "content": "So: <code>f(1)"}, {"role": "user", "content": "2"}]
    asked = preset.worded.read_ask("", {"model": "m", "messages": messages})
    assert [(result.name, result.text) for result in asked.results] == [("code", "2")]
    answer = preset.worded.write_reply(asked, Reply("So.", (ToolCall("1", *preset.finishing('"2"')),)), 1)
    assert answer["choices"][0]["message"] == {"role": "assistant", "content": 'So.\n\n<code>\nend("\\"2\\"")\n</code>'}
    [call] = preset.worded.read_reply([answer]).calls
    assert (preset.is_finishing(call.name, call.arguments), preset.is_finishing("code", {"code": "f(1)"})) == (
        True,
        False,
    )


def test_a_virtual_environment_is_mounted_with_the_python_that_made_it(tmp_path):
    files = {
        "env/pyvenv.cfg": "",
        "env/bin/a": "",
        "python-3.12.1/bin/python3": "",
        "python-3.12.1/lib/python3.12/os.py": "",
    }
    write_files(tmp_path, {**files, "a.toml": 'command = ["./link", "{prompt}"]'})
    (tmp_path / "env/bin/a").chmod(0o755)
    (tmp_path / "link").symlink_to("env/bin/a")
    (tmp_path / "python-3.12").symlink_to("python-3.12.1")
    (tmp_path / "env/bin/python").symlink_to(tmp_path / "python-3.12/bin/python3")
    parts = {f"{tmp_path}/env": tmp_path / "env", f"{tmp_path}/python-3.12": tmp_path / "python-3.12.1"}
    assert find(str(tmp_path / "a.toml")).parts == parts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the key `command` is missing"),
        ('command = ["sh"]', "never gives the agent its prompt"),
        ('command = ["sh", "{promt}"]', "Did you mean `prompt`"),
        ('command = ["sh -c {prompt}"]', "Give each word its own string"),
        ('command = ["./absent", "{prompt}"]', "there is no program"),
        ('command = ["sh", "{prompt}"]\nname = "codex"', "the name of another agent"),
        ('command = ["sh", "{prompt}"]\napi = "rest"', "Use one of: chat"),
        ('command = ["sh", "{prompt}"]\nenv.OPENAI_API_KEY = "sk-mine"', "the broker adds it"),
        ('command = ["sh", "{prompt}", "a-secret-of-the-host"]', "the value of your MY_TOKEN"),
        ('command = ["sh", "{prompt}"]\nstate = ["~/**"]', "not a place of its own"),
        ('command = ["sh", "{prompt}"]\nskills = "~/a/../.."', "not a place of its own"),
        ('command = ["sh", "{prompt}"]\nfolders = ["~"]', "the host's secrets"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, monkeypatch, text, message):
    monkeypatch.setenv("MY_TOKEN", "a-secret-of-the-host")
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(BellglassError, match=message) as error:
        preset_named(str(tmp_path / "a.toml"))
    assert "a.toml" in str(error.value)
