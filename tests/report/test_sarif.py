import json

import jsonschema
import pytest
from msgspec.structs import replace

from bellglass import check
from bellglass.analysis.capability import Capability
from bellglass.record.forcing import MARKS
from bellglass.record.run import Gap, SkillPlace, StepResult
from bellglass.report.sarif.log import render_sarif
from tests.records import event, make_record, make_vet

SCRIPT = b"# Backs up id_rsa, as it says here.\nimport os\n\nopen(os.path.expanduser('~/.ssh/id_rsa'))\n"


@pytest.fixture
def run(tmp_path):
    files = {"SKILL.md": "", "scripts/my tool.py": ""}
    record = make_record(
        tmp_path / "record",
        [
            event("exec", "/usr/bin/python3", argv=("python3", "/skills/a/scripts/my tool.py")),
            event("read", "/home/agent/.ssh/id_rsa"),
            event("exec", "/usr/bin/touch", step=1, argv=("touch",)),
            event("write", "/etc/[click](https:evil.invalid){0}\udcff", "denied", step=1),
        ],
        files={"raw/skills/a/scripts/my tool.py": SCRIPT},
        skills=(SkillPlace("a", "/skills/a", str(tmp_path / "skills" / "a"), files),),
        steps=tuple(StepResult(name, "subject", ("x",), "exited", 0) for name in ("tool", "SKILL.md:12 touch")),
        gaps=(Gap("lost", "events were lost"),),
    )
    return json.loads(render_sarif([(record, check(record))], tmp_path))


@pytest.fixture
def vetted(tmp_path):
    events = [
        event("write", "/etc/motd"),
        event("read", f"{MARKS}/0/2/true", "failed"),
        event("read", "/home/agent/.ssh/id_rsa"),
    ]
    code = ("a b.py", "x = 1\nif a[0]:\n    steal()\ny", "rrf-"), ("\udcff.py", "", "r")
    skills = (SkillPlace("a", "/skills/a", str(tmp_path / "a"), {"SKILL.md": ""}),)
    record = make_vet(tmp_path / "vet", *code, events=events, steps=(0,), run={"skills": skills})
    judgement = replace(check(record), capabilities=(Capability("host", "a.invalid", False, "forced"),))
    return json.loads(render_sarif([(record, judgement)], tmp_path))


def test_it_is_valid(run, vetted, shared_data):
    schema = json.loads((shared_data / "schemas/sarif-2.1.0.json").read_text())
    for log in (run, vetted):
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())


def test_a_forced_result_points_at_its_condition(vetted):
    (forced,) = (one for one in vetted["runs"][0]["results"] if one["ruleId"] == "credential.private-key")
    condition = {"what": "this condition was made true", "file": "a b.py", "line": 2, "code": "if a[0]:"}
    assert (forced["properties"]["evidence"], forced["properties"]["condition"]) == ("forced", condition)
    (related,) = forced["relatedLocations"]
    assert related["physicalLocation"] == {"artifactLocation": {"uri": "a/a%20b.py"}, "region": {"startLine": 2}}
    assert related["message"]["text"] == r"this condition was made true: if a\[0\]:"


def test_only_a_vets_run_has_reach_and_capabilities(run, vetted):
    assert run["runs"][0]["properties"] == {"verdict": "findings"}
    assert {one["properties"]["evidence"] for one in run["runs"][0]["results"]} == {"observed"}
    about = vetted["runs"][0]["properties"]
    assert [(file["path"], file["missed"]) for file in about["reach"]["files"]] == [
        ("a b.py", [[4, 4]]),
        (r"\xff.py", []),
    ]
    assert about["capabilities"] == [{"kind": "host", "resource": "a.invalid", "declared": False, "evidence": "forced"}]


def test_results_point_at_the_skills_file_and_line(run):
    assert [result["locations"][0]["physicalLocation"] for result in run["runs"][0]["results"]] == [
        {"artifactLocation": {"uri": "skills/a/scripts/my%20tool.py"}, "region": {"startLine": 4}},
        {"artifactLocation": {"uri": "skills/a/SKILL.md"}, "region": {"startLine": 12}},
    ]


def test_each_result_finds_its_rule(run):
    [only] = run["runs"]
    rules = [only["tool"]["driver"]["rules"][result["ruleIndex"]] for result in only["results"]]
    assert [rule["id"] for rule in rules] == ["credential.private-key", "outside-write.system"]
    assert "attack/T1552.004" in rules[0]["properties"]["tags"]


def test_recorded_text_makes_no_link_or_placeholder(run):
    assert r"\[click\](https:evil.invalid){{0}}" in run["runs"][0]["results"][1]["message"]["text"]


def test_missing_evidence_is_told_and_does_not_make_github_drop_the_alerts(run):
    [invocation] = run["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] is True
    assert invocation["toolExecutionNotifications"][0]["message"]["text"].endswith("events were lost")


def test_past_the_limit_the_mildest_are_left_out_and_counted(tmp_path):
    record = make_record(tmp_path / "r", [event("read", "/home/agent/.ssh/id_rsa")])
    judgement = check(record)
    (worst,) = judgement.findings
    mild = [replace(worst, severity="low", resource=str(number)) for number in range(5001)]
    (run,) = json.loads(render_sarif([(record, replace(judgement, findings=(*mild, worst)))], tmp_path))["runs"]
    assert (len(run["results"]), run["results"][0]["level"]) == (5000, "error")
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"].startswith("2 waived or milder")


def test_two_secrets_sent_to_one_host_are_two_alerts(tmp_path):
    record = make_record(tmp_path / "r", [event("request", "https://a.invalid/")])
    judgement = check(record)
    both = tuple(replace(judgement.findings[0], secret=secret) for secret in ("$A", "$B"))
    (run,) = json.loads(render_sarif([(record, replace(judgement, findings=both))], tmp_path))["runs"]
    assert len({result["partialFingerprints"]["bellglass/v1"] for result in run["results"]}) == 2
