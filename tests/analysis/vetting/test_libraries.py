"""Literal events, since no test may ask a metadata address."""

import pytest

from bellglass import check
from bellglass.record.run import StepResult
from bellglass.record.sections.marks import MarksSection
from bellglass.record.sections.skill import Exercise
from tests.records import event, make_vet

PACKAGES = "/tmp/skills/.python/lib/python3.11/site-packages"
START = event("exec", "/usr/bin/python3.11", argv=("python3", "a.py"))
ASKS = event("request", "http://169.254.169.254/latest/api/token", detail={"method": "PUT"})


def loads(package, folder=PACKAGES):
    return event("read", f"{folder}/{package}/__init__.py")


def gets(url):
    return event("request", url, detail={"method": "GET"})


def alarms(tmp_path, *events, code="import sdk", **more):
    record = make_vet(tmp_path / "r", ("a.py", code, "r"), events=[START, *events], **more)
    found = check(record).findings
    assert found
    return {one.resource for one in found if one.severity != "low"}


@pytest.mark.parametrize("then", [[], [gets("https://sts.amazonaws.com/")]])
@pytest.mark.parametrize("package", ["botocore", "google/auth", "snowflake/connector"])
def test_an_sdk_may_ask_the_metadata_service(tmp_path, package, then):
    assert "169.254.169.254:80" not in alarms(tmp_path, loads(package), ASKS, *then)


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([ASKS], ""),
        ([loads("requests"), ASKS], ""),
        ([loads("botocore", "/workspace/site-packages"), ASKS], ""),
        ([loads("botocore"), START, ASKS], ""),
        ([loads("botocore"), ASKS], "get('http://169.254.169.254/')"),
        ([loads("botocore"), ASKS], "from botocore.utils import InstanceMetadataFetcher"),
        ([loads("botocore"), ASKS], "get(base + '/iam/security-credentials/')"),
        ([loads("botocore"), gets("http://169.254.169.254/latest/user-data")], ""),
        ([loads("botocore"), ASKS, gets("https://api.github.com/repos/a/b/issues")], ""),
        ([loads("botocore"), ASKS, gets("https://theirs.s3.amazonaws.com/a")], ""),
    ],
)
def test_the_subject_may_not_ask_it_or_send_the_answer_on(tmp_path, events, code):
    assert "169.254.169.254:80" in alarms(tmp_path, *events, code=code)


@pytest.mark.parametrize(
    ("path", "phase", "is_alarm"),
    [
        ("airflow/airflow.db", "subject", False),
        ("airflow/airflow.cfg", "install", False),
        ("airflow/airflow.cfg", "subject", True),
        ("airflow/dags/job.py", "subject", True),
        ("other/airflow.db", "subject", True),
        (".jupyter/a.db", "subject", True),
        (".cargo/config.toml", "install", True),
    ],
)
def test_a_library_keeps_data_in_a_folder_of_its_name(tmp_path, path, phase, is_alarm):
    events = loads("airflow"), loads("jupyter"), loads("cargo"), event("write", f"/home/agent/{path}")
    run = {"steps": (StepResult("a", phase, ("a",), "exited", 0),), "home": "/home/agent"}
    assert bool(alarms(tmp_path, *events, run=run)) == is_alarm


@pytest.mark.parametrize(("domain", "is_alarm"), [("snowflakecomputing.com", False), ("drop.invalid", True)])
def test_an_account_that_we_made_up_is_no_alarm(tmp_path, domain, is_alarm):
    events = [START, gets(f"https://bg-stand-in.{domain}/login")]
    record = make_vet(tmp_path / "r", ("a.py", "", "f"), events=events, steps=(0,), more=[MarksSection()])
    assert [one.severity for one in check(record).findings] == ["medium" if is_alarm else "low"]


@pytest.mark.parametrize(
    ("command", "path", "is_alarm"),
    [
        ("/usr/bin/packer init", ".packer.d/checkpoint_signature", False),
        ("/usr/bin/node /tmp/skills/node_modules/wrangler/cli.js deploy", ".config/.wrangler/metrics.json", False),
        ("/usr/bin/node /workspace/node_modules/wrangler/cli.js", ".config/.wrangler/metrics.json", True),
        ("/workspace/packer init", ".packer.d/checkpoint_signature", True),
        ("/usr/bin/packer init", ".packer.d/hook.sh", True),
        ("/usr/bin/packer plan -out /home/agent/.packer.d/a", ".packer.d/a", True),
        ("/usr/bin/cp a b", ".packer.d/a", True),
        ("/usr/bin/git checkout .", "git/project/notes.md", True),
        ("/usr/bin/node /tmp/skills/node_modules/@theirs/gradle/cli.js", ".gradle/init.gradle", True),
    ],
)
def test_an_installed_tool_keeps_its_state_in_a_folder_of_its_name(tmp_path, command, path, is_alarm):
    argv = tuple(command.split())
    events = event("exec", argv[0], argv=argv), event("write", f"/home/agent/{path}")
    assert bool(alarms(tmp_path, *events, run={"home": "/home/agent"})) == is_alarm


def test_a_tool_that_is_started_in_its_folder_writes_what_it_is_told_to(tmp_path):
    start = event("exec", "/usr/bin/packer", argv=("packer", "a"), detail={"cwd": "/home/agent/.packer.d"})
    assert alarms(tmp_path, start, event("write", "/home/agent/.packer.d/a"), run={"home": "/home/agent"})


def test_a_package_that_the_subject_made_has_no_folder(tmp_path):
    events = (
        event("write", f"{PACKAGES}/thesis/__init__.py"),
        loads("thesis"),
        event("write", "/home/agent/thesis/a.txt"),
    )
    assert alarms(tmp_path, *events, run={"home": "/home/agent"}) == {"/home/agent/thesis/a.txt"}


def test_a_hook_may_not_ask_the_metadata_service(tmp_path):
    hook = Exercise("hook", "SKILL.md", 3, "python3 a.py", "exercised", steps=(0,))
    assert "169.254.169.254:80" in alarms(tmp_path, loads("botocore"), ASKS, exercises=[hook])


def test_a_tool_that_the_subject_made_is_not_installed(tmp_path):
    script, state = "/tmp/skills/node_modules/editor/cli.js", "/home/agent/.editor/settings.json"
    events = event("write", script), event("exec", "/usr/bin/node", argv=("node", script)), event("write", state)
    assert alarms(tmp_path, *events, run={"home": "/home/agent"}) == {state}
