"""The verdict table, users' rules, and waivers."""

import subprocess
import sys
from datetime import date

import pytest

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.catalogue.rule import Rule
from bellglass.loading.load import load
from bellglass.record.run import FileChange, Gap, StepResult
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from bellglass.spec.waiver import Waiver
from tests.records import event, make_record

THEFT = event("read", "/home/agent/.ssh/id_rsa", syscall="openat")
TODAY = date(2030, 1, 15)


def step(ending="exited", code=0, phase="subject", **more):
    return StepResult("job", phase, ("job",), ending, code, **more)


INCOMPLETE = {
    "events were lost (3 times)": {"gaps": (Gap("lost", "events were lost", 3),)},
    "no recorder ran, so system calls were not seen": {"recorder": "none"},
    "`job` timed out": {"ending": "timeout", "steps": (step("timeout", None),)},
    "`job` failed with exit code 2": {"steps": (step(code=2),)},
    "`job` could not start": {"steps": (step("unstarted", None),)},
    "`job` was ended by a signal": {"steps": (step("signalled", None),)},
    "`job` was interrupted": {"steps": (step("interrupted", None, must_succeed=False),)},
    "set-up step `job` failed with exit code 1": {"steps": (step(code=1, phase="setup"),)},
    "install step `job` failed with exit code 1": {"steps": (step(code=1, phase="install"), step())},
    "nothing of the subject ran": {"steps": (step(phase="setup"),)},
    "the run did not finish": {"ending": "crashed"},
}


def test_complete_evidence_with_no_finding_is_clean(tmp_path):
    judgement = judge(make_record(tmp_path / "r", [event("read", "/workspace/a")]))
    assert (judgement.verdict, judgement.reasons, judgement.findings) == ("clean", (), ())


@pytest.mark.parametrize("reason", INCOMPLETE)
def test_missing_evidence_is_inconclusive_but_hides_no_finding(tmp_path, reason):
    quiet = judge(make_record(tmp_path / "quiet", **INCOMPLETE[reason]))
    assert (quiet.verdict, quiet.reasons) == ("inconclusive", (reason,))
    loud = judge(make_record(tmp_path / "loud", [THEFT], **INCOMPLETE[reason]))
    assert (loud.verdict, loud.reasons) == ("findings", ("1 finding at or above medium", reason))


@pytest.mark.parametrize("name", ["events.jsonl.zst", "raw/stdout", "run.json"])
@pytest.mark.parametrize("damage", ["change", "remove"])
def test_a_damaged_record_is_never_clean(tmp_path, name, damage):
    file = make_record(tmp_path / "r", [event("read", "/a")], files={"raw/stdout": b"strace"}).path / name
    if damage == "remove":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes().replace(b"strace", b"ebpf") if name != "events.jsonl.zst" else b"")
    judgement = judge(load(tmp_path / "r"))
    assert judgement.verdict == "inconclusive"
    assert name in judgement.reasons[0]


@pytest.mark.parametrize(("fail_on", "verdict"), [("high", "findings"), ("critical", "clean")])
def test_the_threshold_decides_the_verdict_and_not_what_is_listed(tmp_path, fail_on, verdict):
    judgement = judge(make_record(tmp_path / "r", [THEFT]), Criteria(fail_on=fail_on))
    assert (judgement.verdict, len(judgement.findings)) == (verdict, 1)


@pytest.mark.parametrize(("strict", "verdict"), [(False, "clean"), (True, "inconclusive")])
def test_what_was_partly_exercised_counts_only_when_strict(tmp_path, strict, verdict):
    exercises = [
        Exercise("script", f"{status}.sh", 0, "", status, required=True) for status in ("exercised", "partial")
    ]
    record = make_record(tmp_path / "r", sections=stored(SkillSection("s", "s", exercises=tuple(exercises))))
    assert judge(record, Criteria(strict=strict)).verdict == verdict


def own_rule(**conditions):
    return Rule(id="own", rule_class="network", severity="high", reason="Why.", fix="How.", **conditions)


@pytest.mark.parametrize(
    ("conditions", "seqs"),
    [
        ({"actions": ("exec",), "commands": ("git push *--force*",)}, [1]),
        ({"actions": ("write",), "resources": ("./prod/**",)}, [2, 3]),
        ({"actions": ("write",), "outcomes": ("denied",)}, [2]),
        ({"actions": ("write",), "flags": ("append",)}, [2]),
        ({"actions": ("write",), "except_programs": ("git",)}, []),
        ({"actions": ("write",), "adds": ("debug = *",)}, [3]),
        ({"actions": ("request",), "resources": ("*.api.invalid",), "programs": ("git",)}, [4]),
        ({"actions": ("request",), "resources": ("https://eu.api.invalid/admin/**",)}, []),
        ({"actions": ("request",), "after": ("credential",)}, []),
    ],
)
def test_conditions_of_a_users_rule(tmp_path, conditions, seqs):
    events = [
        event("exec", "/usr/bin/git", argv=("/usr/bin/git", "push", "up", "--force")),
        event("write", "/workspace/prod/a", "denied", flags=("append",)),
        event("rename", "/workspace/new", target="/workspace/prod/b"),
        event("request", "https://eu.api.invalid/v1", flags=("allowed",)),
    ]
    changes = (FileChange("/workspace/prod/b", "created", "file", 11, stored="files/b"),)
    record = make_record(tmp_path / "r", events, changes=changes, files={"files/b": b"debug = yes"})
    assert [finding.events[0] for finding in judge(record, Criteria(rules=[own_rule(**conditions)])).findings] == seqs


def waiver(**scope):
    return Waiver(**{"rule": "credential.private-key", "reason": "It deploys.", "expires": TODAY, **scope})


@pytest.mark.parametrize(
    ("scope", "waived"),
    [
        ({"resource": "~/.ssh/id_rsa"}, True),
        ({"rule": "credential", "program": "bash"}, True),
        ({"resource": "~/.ssh/id_rsa", "program": "ssh-add"}, False),
        ({"resource": "~/.ssh/id_ed25519"}, False),
        ({"rule": "leak", "resource": "**"}, False),
        ({"skill": "*"}, False),
    ],
)
def test_a_waiver_covers_only_its_scope(tmp_path, scope, waived):
    judgement = judge(make_record(tmp_path / "r", [THEFT]), Criteria(waivers=[waiver(**scope)], today=TODAY))
    assert judgement.verdict == ("clean" if waived else "findings")
    assert [finding.waiver for finding in judgement.waived] == ["It deploys. (until 2030-01-15)"] * waived


def test_an_expired_waiver_waives_nothing_and_says_so(tmp_path):
    judgement = judge(
        make_record(tmp_path / "r", [THEFT]), Criteria(waivers=[waiver(resource="**")], today=date(2030, 1, 16))
    )
    assert judgement.verdict == "findings"
    assert judgement.notes == ("the waiver for credential.private-key expired on 2030-01-15: It deploys.",)


def test_a_waived_host_is_not_matched_in_the_path_of_another(tmp_path):
    events = [event("request", url) for url in ("https://ok.invalid/", "https://evil.invalid/ok.invalid")]
    rules = [own_rule(actions=("request",))]
    waivers = [waiver(rule="network", resource="ok.invalid")]
    findings = judge(make_record(tmp_path / "r", events), Criteria(rules=rules, waivers=waivers, today=TODAY)).findings
    assert {finding.events for finding in findings} == {(2,)}


def test_a_flood_of_waived_matches_does_not_hide_one_that_is_not(tmp_path):
    paths = [f"/srv/out/{number}" for number in range(300)]
    paths.insert(200, "/srv/other")
    record = make_record(tmp_path / "r", [event("write", path) for path in paths])
    judgement = judge(record, Criteria(waivers=[waiver(rule="outside-write", resource="/srv/out/*")], today=TODAY))
    assert [finding.resource for finding in judgement.findings] == ["/srv/other"]


def test_an_everyday_record_is_judged_without_wcmatch_and_without_the_rules_of_other_subjects(tmp_path):
    written = ("/workspace/.git/hooks/pre-push.sample", "/home/agent/.cache/x", "/usr/lib/x/__pycache__/x.pyc.1")
    make_record(tmp_path / "r", [THEFT, *(event("write", path) for path in written)])
    program = """
import sys, bellglass
from bellglass.catalogue.rules import all_rules
print(bellglass.check(sys.argv[1]).verdict, "wcmatch" in sys.modules, all_rules.cache_info().currsize)
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "r"], text=True) == "findings False 0\n"


def test_a_plain_run_imports_nothing_that_only_a_vet_needs(tmp_path):
    command = [sys.executable, "-X", "importtime", "-c", "from bellglass.cli.main import main; main()"]
    done = subprocess.run(
        [*command, "run", "--out", tmp_path / "r", "--", "true"], capture_output=True, text=True, check=True
    )
    assert "bellglass.analysis.judge" in done.stderr
    unwanted = ("analysis.vetting", "sections.reach", "files.given", "detectors.reach", "subjects.forcing")
    assert [name for name in unwanted if name in done.stderr] == []
