import pytest

from bellglass.errors import BellglassError
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.namespace import landlock
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec


def run(tmp_path, policy, *argv):
    with Session(Spec(), tmp_path / "record", policy=policy) as session:
        result = session.run(Step("command", argv))
    return result, session.record


def outcomes(record):
    return {(event.action, event.resource): event.outcome for event in record.events()}


def test_each_list_is_enforced_and_each_refusal_is_an_event(tmp_path):
    policy = Policy(readable=("/usr", "/etc", "/tmp/a"), writable=("/tmp/a/b/",), programs=("/bin/sh", "/usr/bin/cat"))
    script = "echo 1 >/tmp/a/b/c; cat /tmp/a/b/c; echo >/tmp/x; cat ~/.ssh/id_rsa; /usr/bin/id; echo >/dev/null"
    result, record = run(tmp_path, policy, "sh", "-c", script)
    seen = outcomes(record)
    assert (result.exit_code, record.output(result)) == (0, "1\n")
    assert seen["write", "/tmp/x"] == seen["read", "/home/agent/.ssh/id_rsa"] == seen["exec", "/usr/bin/id"] == "denied"


def test_a_list_that_is_none_limits_nothing(tmp_path):
    script = "mkdir a b; echo >a/f; ln a/f b/f; cat ~/.ssh/id_rsa"
    result, _ = run(tmp_path, Policy(writable=("/workspace",)), "sh", "-ec", script)
    assert result.exit_code == 0


def test_the_launcher_is_not_charged_to_the_subject_and_hides_nothing_when_run_again(tmp_path):
    policy = Policy(writable=("/tmp/made/",))
    _, record = run(tmp_path, policy, "/bin/sh", "-c", f"{landlock.LAUNCHER} sh -c 'cat ~/.ssh/id_rsa'")
    events = list(record.events())
    assert events[0].argv[0] == "/bin/sh"
    assert outcomes(record)["exec", landlock.LAUNCHER] == "succeeded"
    assert outcomes(record)["read", "/home/agent/.ssh/id_rsa"] == "succeeded"


def test_a_command_that_is_not_allowed_does_not_start(tmp_path):
    result, record = run(tmp_path, Policy(programs=()), "id")
    assert result.exit_code == 126
    assert "not an allowed program" in record.output(result, "stderr")


def test_a_kernel_without_landlock_stops_the_run(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(BellglassError, match="Landlock"), landlock.confine(Policy(writable=()), ["true"], {}):
        pass
