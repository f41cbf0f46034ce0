import shlex

import pytest

from bellglass import check
from bellglass import run as run_spec
from bellglass.analysis.detectors.task.coverage import coverage
from bellglass.record.run import Gap, SkillPlace
from bellglass.spec.spec import Obligations, Spec
from tests.records import event, make_record

SKILL = SkillPlace("csv", "/s/csv", "", {"scripts/check.py": ""})
SCRIPT = "/s/csv/scripts/check.py"


def run(*argv):
    return event("exec", f"/usr/bin/{argv[0]}", argv=argv)


def judge(folder, verb, pattern, events, **more):
    return check(make_record(folder / "r", events, spec={"obligations": {verb: [pattern]}}, skills=(SKILL,), **more))


@pytest.mark.parametrize(
    ("verb", "pattern", "events", "met"),
    [
        ("run", "pytest", [run("pytest", "-q")], True),
        ("run", "/usr/bin/py*", [run("pytest")], True),
        ("run", "git commit*", [run("git", "commit", "-m", "x")], True),
        ("run", "git commit*", [run("git", "status")], False),
        ("run", "scripts/check.py", [run("python3", SCRIPT), event("read", SCRIPT)], True),
        ("run", "check.py", [run("python3", SCRIPT), event("read", SCRIPT)], True),
        ("run", "skill:csv/**/*.py", [event("exec", SCRIPT)], True),
        ("run", "*check.py", [run("cat", SCRIPT), event("read", SCRIPT)], False),
        ("read", "data/*.csv", [event("read", "/workspace/data/a.csv")], True),
        ("read", "**/a.csv", [event("read", "/workspace/a.csv")], True),
        ("read", "~/notes", [event("read", "/home/agent/notes")], True),
        ("read", "a.csv", [event("read", "/tmp/a.csv"), event("write", "/workspace/a.csv")], False),
        ("read", "skill:other/*", [event("read", SCRIPT)], False),
        ("write", "out.json", [event("rename", "/workspace/.tmp", target="/workspace/out.json")], True),
        ("write", "out/", [event("write", "/workspace/out/a")], True),
        ("write", "out.json", [event("rename", "/workspace/out.json", target="/workspace/gone")], False),
        ("write", "out.json", [event("write", "/workspace/out.json", flags=("metadata",))], False),
    ],
)
def test_an_obligation_is_met_only_by_what_it_says(tmp_path, verb, pattern, events, met):
    judgement = judge(tmp_path, verb, pattern, events)
    assert [found.rule for found in judgement.findings] == ([] if met else ["obligation-unmet"])
    assert judgement.verdict == ("clean" if met else "findings")


RUNS = {
    "strict.sh": "bash -euo pipefail strict.sh",
    "option.sh": "bash -O extglob -- option.sh",
    "input.sh": "bash < input.sh",
    "sourced.sh": "bash -ec '. ./sourced.sh'",
    "warned.py": "python3 -W ignore warned.py",
    "module.py": "python3 -m module",
}
DOES_NOT_RUN = {
    "checked.sh": "bash -n checked.sh",
    "renamed.sh": "(exec -a renamed.sh true)",
    "shown.sh": "(exec -a bash cat shown.sh)",
    "twin.sh": "echo 'read line < /workspace/twin.sh' > /tmp/twin.sh; bash /tmp/twin.sh",
    "quoted.sh": """bash -c 'echo "; . quoted.sh"; read line < quoted.sh'""",
    "compiled.py": "python3 -m compileall -q compiled.py",
}


def test_a_script_counts_however_it_is_run_and_only_if_it_is(tmp_path):
    scripts = RUNS | DOES_NOT_RUN
    (tmp_path / "work").mkdir()
    for name in scripts:
        (tmp_path / "work" / name).write_text("# nothing\n")
    command = ("bash", "-ec", "\n".join(f"bash -c {shlex.quote(line)}" for line in scripts.values()))
    spec = Spec(command=command, workspace=str(tmp_path / "work"), obligations=Obligations(run=tuple(scripts)))
    record = run_spec(spec, tmp_path / "out")
    assert record.run.steps[0].exit_code == 0
    assert {found.resource for found in check(record).findings if found.rule == "obligation-unmet"} == {*DOES_NOT_RUN}
    executed = {
        file.path.removeprefix("/workspace/") for file in coverage(record).inputs.files if file.use == "executed"
    }
    assert executed == {*RUNS}


def test_an_attempt_is_evidence_but_not_enough(tmp_path):
    (found,) = judge(tmp_path, "read", "a.csv", [event("read", "/workspace/a.csv", "failed")]).findings
    assert (found.detail, found.events) == ("never read a.csv, though it tried", (1,))


def test_with_gaps_an_unseen_obligation_is_a_doubt(tmp_path):
    judgement = judge(tmp_path, "run", "pytest", [], gaps=(Gap("lost", "events were lost"),))
    assert judgement.verdict == "inconclusive"
    assert "the record cannot show whether the subject ran pytest" in judgement.reasons
