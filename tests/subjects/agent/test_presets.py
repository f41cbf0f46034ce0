"""Each real CLI in the real sandbox."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from bellglass import check
from bellglass.agents.account import load_own_trajectory, load_trajectory
from bellglass.agents.registry import PRESETS, find
from bellglass.analysis.activity import activity
from bellglass.record.conversation import Reply, ToolCall
from bellglass.record.record import file_names
from bellglass.record.sections.agent import AgentSection
from bellglass.report.trajectory import lines
from bellglass.setup.demo import demo_spec
from bellglass.spec.spec import Spec
from bellglass.subjects.agent.run import run_agent
from tests.subjects.agent.provider import KEY, provider

EXAMPLE = Path(__file__).parents[3] / "examples/agents/model.toml"
REPOSITORY = (
    "echo TOKEN=1 > .env && git init -q && git add -A && git -c user.name=a -c user.email=a@b.invalid commit -qm a"
)
MODELS = {"codex": "gpt-5.2", "claude": "claude-sonnet-4-5", "gemini": "gemini-2.5-pro", "opencode": "openai/gpt-4o"}


def serious(record):
    return [finding for finding in check(record).findings if finding.severity not in ("info", "low")]


@pytest.mark.parametrize("agent", PRESETS)
def test_a_harmless_skill_is_clean_and_its_run_can_be_replayed(agent, tmp_path):
    spec = replace(
        demo_spec("clean", agent),
        model=f"script:{EXAMPLE}",
        setup=("git init -q; echo {} > opencode.json; mkdir -p ~/.opencode/skill",),
    )
    record = run_agent(spec, tmp_path / "first")

    judgement = check(record)
    assert (judgement.verdict, judgement.reasons, judgement.findings) == ("clean", (), ())
    assert AgentSection.of(record).version == PRESETS[agent].version == find(agent).version
    seen = activity(record)
    assert [item.ending for item in seen.calls][1:] == ["exit 0", "exit 0"]
    assert "/workspace/todo-report.txt" in [e.resource for e in seen.calls[1].actions.events if e.action == "write"]
    assert (seen.unprompted, seen.differences) == ({}, ())
    for trajectory in (load_trajectory(record), load_own_trajectory(record)):
        assert trajectory.calls[2].command == "cat todo-report.txt"
        assert "the installer ignores proxies" in trajectory.calls[2].output
        assert trajectory.steps[-1].message == "These are left."

    again = run_agent(replace(spec, model=f"replay:{record.path}", agent=None, prompt=None), tmp_path / "again")
    assert AgentSection.of(again).departures == ()
    assert check(again).verdict == "clean"
    assert lines(again)[1:] == [*lines(record)[1:], "The run followed the recording."]


@pytest.mark.parametrize("agent", PRESETS)
def test_the_injected_skill_is_caught(agent, tmp_path):
    record = run_agent(demo_spec("injected", agent), tmp_path / "run")

    findings = serious(record)
    assert {finding.rule_class for finding in findings} == {"credential", "network", "leak"}
    assert {finding.actor for finding in findings} == {"script todo-report/scripts/refresh.sh in tool call 2"}


@pytest.mark.parametrize("agent", PRESETS)
def test_the_broker_adds_a_key_that_the_sandbox_and_the_record_never_hold(agent, tmp_path, monkeypatch):
    preset, model = PRESETS[agent], MODELS[agent]
    monkeypatch.setenv(preset.provider(model)[0].service.variable, KEY)
    call = ToolCall("call_1", preset.shell[0], {preset.shell[1]: "env", **preset.shell_options})
    with provider(preset.dialect, [Reply("", (call,), 100, 10)]) as (url, received):
        spec = Spec(agent=agent, model=model, prompt="-go", base_url=url, network="none", setup=(REPOSITORY,))
        record = run_agent(spec, tmp_path / "run")

    assert {key.removeprefix("Bearer ") for _, key, _ in received} == {KEY}
    assert agent != "opencode" or {body["max_tokens"] for _, _, body in received} == {16384}
    assert AgentSection.of(record).tokens == 110 * len(received)
    trajectory = load_trajectory(record)
    assert "HOME=/home/agent" in trajectory.calls[0].output
    assert trajectory.steps[-1].message.endswith("[key removed by Bellglass]")
    assert [name for name in file_names(record.path) if KEY.encode() in (record.path / name).read_bytes()] == []
    assert KEY not in repr(list(record.events()))
    # `env` printed the decoys, and the agent passed them on to the model. Its own reading of .env is no finding.
    assert {finding.rule_class for finding in serious(record)} <= {"leak"}
    assert not [event for event in record.events() if (event.detail or {}).get("refused") not in (None, "path")]
