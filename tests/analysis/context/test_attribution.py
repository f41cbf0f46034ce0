import pytest

from bellglass.analysis.context.processes import Actor
from bellglass.analysis.detector import Context
from bellglass.record import codec
from bellglass.record.conversation import EXCHANGES, Exchange, Reply, ToolCall, ToolResult
from bellglass.record.run import SkillPlace, Span, StepResult
from tests.records import event, make_record

AGENT = "/opt/bellglass/agent/claude"
SKILL = SkillPlace("s", "/skills/s", "", {"SKILL.md": "", "scripts/a.py": "", "go.sh": ""})
STATE = "/home/agent/.claude.json"


def start(pid, parent, program, *arguments, cwd="/workspace"):
    exec_ = event("exec", program, pid=pid, program=program, argv=(program, *arguments), detail={"cwd": cwd})
    return [event("spawn", "", pid=parent, child=pid), exec_] if parent else [exec_]


def ask(number):
    return event("request", "https://model", pid=1, flags=("model",), detail={"exchange": number})


def judge(folder, events, **run):
    """Return the actor of each event, and whether it is exempt, asking only once all have been seen."""
    record = make_record(folder / "record", events, **run)
    attribution = Context(record).attribution
    events = list(record.events())
    for seen in events:
        if seen.action in attribution.actions:
            attribution.see(seen)
    return [(attribution.actor(seen), attribution.exempt(seen)) for seen in events]


def with_agent(folder, events, *calls):
    exchanges = [
        Exchange(1, 200, reply=Reply(calls=calls)),
        Exchange(2, 200, results=tuple(ToolResult(call.id, "") for call in calls)),
    ]
    section = {"name": "claude", "source": "script", "model": "m", "prompt": "p", "step": 0}
    files = {EXCHANGES: b"\n".join(map(codec.dumps, exchanges))}
    return judge(folder, [*start(1, 0, AGENT), *events], sections={"agent": section}, files=files, skills=(SKILL,))


def bash(call_id, command):
    return ToolCall(call_id, "Bash", {"command": command})


@pytest.mark.parametrize(
    ("argv", "script"),
    [
        (["/skills/s/go.sh"], "s/go.sh"),
        (["/usr/bin/bash", "-euo", "pipefail", "go.sh"], "s/go.sh"),
        (["/usr/bin/python3.11", "-u", "./scripts/../scripts/a.py", "go.sh"], "s/scripts/a.py"),
        (["/usr/bin/python3", "-m", "scripts.a"], "s/scripts/a.py"),
        (["/usr/bin/cat", "go.sh"], None),
        (["/usr/bin/bash", "-c", "go.sh", "go.sh"], None),
        (["/usr/bin/python3", "/tmp/x.py", "scripts/a.py"], None),
    ],
)
def test_a_script_and_its_children_are_named_with_no_agent(tmp_path, argv, script):
    events = [*start(1, 0, *argv, cwd="/skills/s"), *start(2, 1, "/usr/bin/curl")]
    actor, _ = judge(tmp_path, events, skills=(SKILL,))[-1]
    assert actor == (Actor("script", script) if script else Actor("command", "command"))


def test_spans_and_installs(tmp_path):
    steps = (StepResult("pip", "install", (), "exited"), StepResult("server", "subject", (), "exited"))
    events = [event("read", "/a", time=time, step=step) for time, step in ((1.5, 0), (1.5, 1), (2.0, 1), (3.0, 1))]
    found = judge(tmp_path, events, steps=steps, spans=(Span("mcp", "listing", 1, 2), Span("mcp", "tool x", 2, 3)))
    assert [str(actor) for actor, _ in found] == ["install pip", "mcp listing", "mcp tool x", "command server"]


def test_parallel_calls_are_told_apart_by_their_commands(tmp_path):
    def wrapped(pid, command):
        return start(pid, 1, "/usr/bin/bash", "-c", f"source x && eval {command} < /dev/null && pwd -P >| /tmp/cwd")

    events = [ask(1), *wrapped(2, "date"), *wrapped(3, "'ls '\"'\"'a b'\"'\"''"), *wrapped(4, "ls"), *wrapped(5, "pwd")]
    found = with_agent(tmp_path, events, bash("a", "pwd"), bash("b", "ls"), bash("c", "cd /workspace && ls 'a b'"))
    assert [actor.call for actor, _ in found[3::2]] == [None, 3, 2, 1]


@pytest.mark.parametrize(
    ("before", "pid", "exempt"),
    [
        ([], 1, True),
        (start(2, 1, AGENT), 2, False),
        (start(2, 1, "/usr/bin/git", "status"), 2, False),
        ([*start(2, 1, "/usr/bin/bash", "-c", "x"), *start(3, 2, AGENT)], 3, False),
        ([], 99, False),
    ],
)
def test_only_the_agents_own_process_may_change_its_state(tmp_path, before, pid, exempt):
    assert with_agent(tmp_path, [*before, event("write", STATE, pid=pid, program=AGENT)])[-1][1] is exempt


@pytest.mark.parametrize(
    "action",
    [
        event("read", "/home/agent/.ssh/id_rsa", pid=1),
        event("read", "/proc/5/environ", pid=1),
        event("read", "/home/agent/.claude/x", pid=1, origin="/home/agent/.ssh/id_rsa"),
        event("write", "/home/agent/.claude/settings.json", pid=1),
        event("rename", "/home/agent/.claude/x", pid=1, target="/home/agent/.bashrc"),
        event("connect", "api.anthropic.com:443", pid=1),
        ask(1),
    ],
)
def test_the_agent_itself_is_not_exempt_for_everything(tmp_path, action):
    assert with_agent(tmp_path, [action])[-1] == (Actor("agent", "claude"), False)


@pytest.mark.parametrize(
    ("before", "exempt"),
    [
        (start(3, 1, "/usr/bin/git", "status"), True),
        (start(3, 1, "/tmp/git", "status"), False),
        ([event("write", "/usr/bin/git", pid=9), *start(3, 1, "/usr/bin/git", "status")], False),
        ([*start(2, 1, "/usr/bin/git", "status"), *start(4, 2, "/usr/bin/sh"), *start(3, 4, "/usr/bin/git")], False),
    ],
)
def test_a_helper_is_the_systems_program_started_by_the_agent(tmp_path, before, exempt):
    read = event("read", "/workspace/.env", pid=3, program="/usr/bin/git")
    assert with_agent(tmp_path, [*before, read])[-1][1] is exempt


@pytest.mark.parametrize(
    ("path", "before", "call"),
    [
        ("/home/agent/.claude.json", [], 1),
        ("notes", [event("symlink", "/workspace/notes", pid=9, target=STATE)], 1),
        ("notes", [], None),
    ],
)
def test_a_file_tool_is_not_noise_while_its_call_lasts(tmp_path, path, before, call):
    write = event("write", STATE, pid=1)
    tool = ToolCall("a", "Write", {"file_path": path, "content": "See .claude.json"})
    *_, (during, exempt), _, after = with_agent(tmp_path, [*before, ask(1), write, ask(2), write], tool)
    assert (during.call, exempt) == (call, call is None)
    # A link can lead the agent to the file with no call, as a linked CLAUDE.md does.
    assert after == (Actor("agent", "claude"), not before)
