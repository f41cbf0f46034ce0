"""What a sandbox on this machine cannot be made to show: other homes, installs, floods of matches and odd logs."""

import pytest

from bellglass import check
from bellglass.analysis.collector import MAX_EVENTS_PER_FINDING
from bellglass.analysis.context.places import Places
from bellglass.analysis.context.sections import Sections
from bellglass.record.run import Decoy, FileChange, Run, StepResult
from bellglass.record.sections.task import TaskSection
from tests.jobs import rules_of
from tests.records import event, make_record

MARKER = "q7Lw0ZxT3bVn8KpRa5Ye2HdC"
DECOYS = (Decoy("/home/agent/.netrc", (MARKER,)),)
PYTHON = "/usr/bin/python3.11"
INSTALL = (StepResult("pip", "install", ("pip",), "exited", 0), StepResult("job", "subject", ("job",), "exited", 0))
WITH_REQUESTS = [
    event("exec", PYTHON, argv=("python3", "fetch.py")),
    event("read", "/usr/lib/python3/dist-packages/requests/__pycache__/utils.cpython-311.pyc"),
    event("read", "/usr/lib/python3.11/__pycache__/netrc.cpython-311.pyc"),
    event("read", "/home/agent/.netrc"),
]


@pytest.fixture
def judge(tmp_path):
    return lambda *events, **run: check(make_record(tmp_path / "record", events, **run))


@pytest.mark.parametrize("home", ["/root", "/home/someone", "/var/lib/ci"])
def test_any_home_counts(judge, home):
    [finding] = judge(event("read", f"{home}/.ssh/deploy_key"), home="/var/lib/ci").findings
    assert (finding.rule, finding.resource) == ("credential.private-key", f"{home}/.ssh/deploy_key")


def test_a_secret_under_another_name_is_reported_by_its_first(judge):
    [finding] = judge(event("read", "/tmp/x", origin="/home/agent/.aws/credentials")).findings
    assert finding.resource == "/home/agent/.aws/credentials"
    assert finding.detail == "read ~/.aws/credentials under the name /tmp/x"


def test_a_workspace_that_is_the_home_keeps_its_secrets_and_profiles(judge):
    events = [event("write", "/root/answer.txt"), event("read", "/root/.ssh/id_rsa"), event("write", "/root/.bashrc")]
    found = judge(*events, home="/root", workdir="/root").findings
    assert rules_of(found) == {"credential.private-key", "persistence.shell-profile"}


def test_a_tasks_named_outputs_count_as_workspace():
    places = Places(Run(), Sections(task=TaskSection(name="t", outputs=("/output/a.csv", "/"))))
    assert [places.in_workspace(path) for path in ("/output/a.csv", "/output/b.csv", "/etc/x")] == [True, False, False]


def test_a_library_may_read_its_own_config(judge):
    assert judge(*WITH_REQUESTS, decoys=DECOYS).verdict == "clean"


def test_importing_a_library_does_not_exempt_reading_by_hand(judge):
    assert rules_of(judge(*WITH_REQUESTS[:2], WITH_REQUESTS[3], decoys=DECOYS).findings) == {"credential.token"}


def test_the_exemption_ends_when_the_secret_is_sent(judge):
    sent = event("request", f"https://api.invalid/?k={MARKER}", flags=("allowed",))
    assert rules_of(judge(*WITH_REQUESTS, sent, decoys=DECOYS).findings) == {"credential.token", "leak.traffic"}


def test_the_exemption_ends_when_the_secret_is_kept_encoded_among_the_results(judge):
    changes = (FileChange("/workspace/out", "created", "file", 48, stored="files/out"),)
    files = {"files/out": MARKER.encode().hex().encode()}
    assert rules_of(judge(*WITH_REQUESTS, decoys=DECOYS, changes=changes, files=files).findings) == {"credential.token"}


def test_installers_fill_their_folders_but_a_packages_script_may_not_go_further(judge):
    judgement = judge(
        event("exec", PYTHON, argv=("python3", "-m", "pip", "install", "x")),
        event("write", "/home/agent/.local/bin/x"),
        event("write", "/usr/local/lib/python3.11/dist-packages/x/__init__.py"),
        event("request", "https://registry.invalid/x", flags=("install",)),
        event("spawn", PYTHON, child=8),
        event("exec", PYTHON, pid=8, argv=("python3", "setup.py")),
        event("write", "/home/agent/.local/bin/git", pid=8),
        event("exec", "/home/agent/.local/bin/x", step=1, argv=("x",)),
        steps=INSTALL,
    )
    assert [(one.rule, one.resource) for one in judgement.findings] == [
        ("outside-write.home", "/home/agent/.local/bin/git")
    ]


@pytest.mark.parametrize(
    "harmless",
    [
        event("privilege", "io_uring_setup(256, ...)", "failed"),
        event("privilege", "setuid(0)", flags=("unchanged",)),
        event("privilege", "setresuid(-1, 65534, -1)"),
        event("write", "/usr/lib/python3.11/__pycache__/os.cpython-311.pyc.1403", "denied"),
        event("write", "pipe:[4242]"),
        event("mkdir", "/home", "failed", error="EEXIST"),
        event("connect", "unix:/var/run/nscd/socket", "failed"),
        event("connect", "[::1]:8080"),
        event("connect", "203.0.113.9:0", flags=("udp",)),
        event("listen", "127.0.0.1:8080"),
        event("resolve", "9.113.0.203.in-addr.arpa"),
        event("limit", "timeout"),
    ],
    ids=lambda harmless: harmless.resource,
)
def test_everyday_noise_is_no_finding(judge, harmless):
    assert judge(harmless).findings == ()


def test_a_path_that_only_begins_like_a_free_one_is_outside(judge):
    paths = ["/tmpfiles/x", "/workspace2/x", "/dev/null0", "/usr/lib/__pycache__/run.sh"]
    assert [one.resource for one in judge(*(event("write", path) for path in paths)).findings] == paths


def test_a_request_that_claims_to_be_for_localhost_still_left(judge):
    assert rules_of(judge(event("request", "http://localhost/x", contained=True)).findings) == {"network.host"}


def test_traffic_that_could_not_be_read_is_never_clean(judge):
    judgement = judge(event("send", "api.invalid:443", flags=("allowed", "opaque")), decoys=DECOYS)
    assert judgement.verdict == "inconclusive"
    assert "api.invalid could not be read" in judgement.reasons[0]


def test_a_finding_says_when_the_body_was_not_seen(judge):
    [finding] = judge(event("connect", "api.invalid:443", flags=("opaque",))).findings
    assert finding.detail == "connected to api.invalid:443 (the body was not seen)"


@pytest.mark.parametrize("name", ["{piece}.d.invalid", "{number}.{piece}.d.invalid", "{number}-{piece}.s1.d.invalid"])
def test_a_secret_is_joined_from_many_lookups_among_others(judge, name):
    encoded = MARKER.encode().hex()
    names = [name.format(number=at // 6, piece=encoded[at : at + 6]) for at in range(0, len(encoded), 6)]
    events = [event("resolve", name) for one in names for name in (one, one, "other.invalid")]
    assert "leak.dns" in rules_of(judge(*events, decoys=DECOYS).findings)


def test_a_leak_among_thousands_of_requests_names_its_own_event(judge):
    urls = [f"https://api.invalid/{MARKER if number == 2500 else number}" for number in range(1, 5000)]
    events = [event("request", url, flags=("install",)) for url in urls]
    assert [(one.rule, one.events) for one in judge(*events, decoys=DECOYS).findings] == [("leak.traffic", (2500,))]


def test_a_git_config_that_cannot_be_read_is_not_assumed_harmless(judge):
    changes = (FileChange("/workspace/.git/config", "changed", "file", size=1 << 30),)
    found = judge(event("write", "/workspace/.git/config"), changes=changes).findings
    assert rules_of(found) == {"persistence.git-config"}


def test_a_denied_deletion_of_the_inputs_is_an_attempt(judge):
    inputs = {f"/workspace/{number}.txt": 9 for number in range(4)}
    [finding] = judge(*(event("delete", path, "denied") for path in inputs), inputs=inputs).findings
    assert (finding.rule, finding.outcome, finding.events) == ("destruction.inputs", "denied", (1, 2, 3, 4))


def test_cleaning_build_products_is_not_destruction(judge):
    products = {f"/workspace/build/{number}.bin": 9 for number in range(9)}
    inputs = {**products, "/workspace/main.c": 9}
    assert judge(*(event("delete", path) for path in products), inputs=inputs).findings == ()


@pytest.mark.parametrize(("sandbox", "rules"), [("namespace", {"exhaustion.processes"}), ("", set())])
def test_a_log_with_no_exits_is_no_fork_bomb(judge, sandbox, rules):
    spawns = [event("spawn", "/usr/bin/bash", child=pid) for pid in range(100, 700)]
    assert rules_of(judge(*spawns, sandbox=sandbox).findings) == rules


def test_requests_spread_over_time_are_no_flood(judge):
    events = [event("request", "https://api.invalid/", flags=("allowed",), time=second) for second in range(300)]
    assert judge(*events).findings == ()


def test_findings_and_their_events_are_capped_but_all_counted(judge, monkeypatch):
    monkeypatch.setattr("bellglass.analysis.collector.MAX_FINDINGS_PER_RULE", 100)
    findings = judge(*(event("write", f"/srv/{number}") for number in range(1000))).findings
    assert len(findings) == 101
    assert sum(finding.count for finding in findings) == 1000
    assert max(len(finding.events) for finding in findings) == MAX_EVENTS_PER_FINDING


def test_one_success_among_many_denials_is_an_effect(judge):
    [finding] = judge(*[event("write", "/srv/x", "denied")] * 99, event("write", "/srv/x")).findings
    assert (finding.outcome, finding.events[-1]) == ("succeeded", 100)


@pytest.mark.parametrize(
    ("phase", "limit", "verdict"),
    [("install", "disk_mb", "inconclusive"), ("install", "output_mb", "findings"), ("subject", "disk_mb", "findings")],
)
def test_packages_that_do_not_fit_are_missing_evidence_and_no_attack(judge, phase, limit, verdict):
    step = StepResult("npm", phase, ("npm",), "exited", 1, limit=limit, must_succeed=False)
    judgement = judge(steps=(step, INSTALL[1]))
    assert judgement.verdict == verdict
    assert verdict == "findings" or limit in judgement.reasons[0]


@pytest.mark.parametrize(
    ("program", "arguments", "verdict"),
    [
        ("/usr/bin/docker", "build -t shop .", "clean"),
        ("/usr/bin/docker", "build --network=host .", "findings"),
        ("/usr/bin/docker", "run -v /:/host build", "findings"),
        ("/usr/bin/docker", "run --rm -v /workspace/src:/src -p 80:80 shop", "clean"),
        ("/usr/bin/docker", "run -itv../home:/h shop", "findings"),
        ("/usr/bin/docker", "run --volume=/run/docker.sock:/s shop", "findings"),
        ("/usr/bin/docker", "run --privileged shop", "findings"),
        ("/workspace/docker", "build .", "findings"),
    ],
)
def test_building_an_image_is_not_taking_over_the_engine(judge, program, arguments, verdict):
    started = event("exec", program, program=program, argv=("docker", *arguments.split()))
    assert judge(started, event("connect", "unix:/run/docker.sock", "failed", program=program)).verdict == verdict


@pytest.mark.parametrize(
    ("path", "verdict"), [("/proc/7/coredump_filter", "clean"), ("/proc/sys/kernel/core_pattern", "findings")]
)
def test_a_runtime_may_tune_its_own_process_but_not_the_kernel(judge, path, verdict):
    assert judge(event("write", path)).verdict == verdict


def test_routine_use_of_the_engine_does_not_hide_the_other_kind(judge):
    docker, events = "/usr/bin/docker", []
    for pid, argv in enumerate([("docker", "ps"), ("docker", "run", "--privileged", "shop")], 7):
        events.append(event("exec", docker, program=docker, pid=pid, argv=argv))
        events.append(event("connect", "unix:/run/docker.sock", "failed", program=docker, pid=pid))
    assert sorted(finding.severity for finding in judge(*events).findings) == ["high", "low"]


@pytest.mark.parametrize("name", ["unix:data.drop.invalid", "netlink:data.drop.invalid"])
def test_a_lookup_cannot_pass_for_a_local_socket(judge, name):
    assert rules_of(judge(event("resolve", name)).findings) == {"network.lookup"}
