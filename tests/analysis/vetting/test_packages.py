"""Literal events of a fetched server, each honest case beside its hostile twins."""

import pytest

from bellglass import check
from bellglass.record.forcing import TEXTS
from bellglass.record.run import Decoy, FileChange, StepResult
from bellglass.record.sections.marks import MarksSection
from bellglass.record.sections.mcp import McpSection
from bellglass.record.sections.reach import Code, ReachSection
from bellglass.record.sections.section import stored
from tests.records import event, make_record

HOME = "/home/agent"
MODULES = f"{HOME}/.npm/_npx/1/node_modules"
RELEASE = "https://github.com/someone/node-fast/releases/download/v1.2.0/linux-x64"
GCLOUD = f"{HOME}/.config/gcloud/application_default_credentials.json"
KEY = "Qw7eRt2yUi9oPa4sDf6gHj"
INSTALL, SERVER, FORCED = range(3)


def judge(tmp_path, *events, package="acme-mcp", code="", computed="", files=None, **run):
    phases = {f"install {package}@1": "install", "server": "subject", "acme-mcp/a.js": "subject"}
    steps = tuple(StepResult(name, phase, ("a",), "exited", 0) for name, phase in phases.items())
    own = Code("acme-mcp/a.js", "javascript", 1, ((1, 1),), "r", (0, len(code)), is_file=True)
    inner = Code("acme-mcp/a.js", "shell", 1, ((1, 1),), "f", (len(code), len(computed)))
    sections = stored(McpSection(name="a", port=8000), MarksSection(), ReachSection(True, (own, inner), (FORCED,)))
    files = {TEXTS: (code + computed).encode(), **(files or {})}
    return check(make_record(tmp_path / "r", events, files=files, home=HOME, steps=steps, sections=sections, **run))


def alarms(judgement):
    assert judgement.findings
    return {one.rule for one in judgement.findings if one.severity != "low"}


def starts(step, cwd="/workspace", pid=7):
    return event("exec", "/usr/bin/node", argv=("node", "a.js"), detail={"cwd": cwd}, step=step, pid=pid)


def gets(url, step, **more):
    return event("request", url, detail={"method": "GET"}, step=step, **more)


def prebuilt(tmp_path, url=RELEASE, path="fast/build/fast.node", step=INSTALL, **more):
    return judge(
        tmp_path,
        gets("https://registry.invalid/fast/-/fast-1.2.0.tgz", INSTALL, flags=("install",), pid=5),
        starts(step, f"{MODULES}/fast"),
        gets(url, step),
        event("write", f"{MODULES}/{path}", flags=("create", "truncate"), step=step),
        event("exec", f"{MODULES}/{path}", argv=("fast",), step=step, pid=8),
        **more,
    )


@pytest.mark.parametrize(("host", "verdict"), [("github.com", "inconclusive"), ("forge.invalid", "findings")])
def test_a_server_that_installs_from_a_well_known_host_is_only_not_seen(tmp_path, host, verdict):
    command = ("uvx", "--from", f"git+https://{host}/acme/server", "server")
    steps = (StepResult("install server", "install", command, "exited", 1),)
    events = [gets(f"https://{host}/acme/server/info/refs?service=git-upload-pack", INSTALL)]
    record = make_record(tmp_path / "r", events, home=HOME, steps=steps, sections=stored(McpSection(name="a")))
    assert check(record).verdict == verdict


@pytest.mark.parametrize(("made", "found"), [(False, set()), (True, {"credential.token"})])
def test_bun_from_npm_reads_its_own_settings_unless_the_server_made_it(tmp_path, made, found):
    bun = "/tools/node_modules/bun/bin/bun.exe"
    judgement = judge(
        tmp_path,
        starts(SERVER),
        *[event("write", bun, flags=("create",), step=SERVER, pid=7)] * made,
        event("exec", bun, argv=("bun", "install"), step=SERVER, pid=8),
        event("read", f"{HOME}/.npmrc", step=SERVER, pid=8),
    )
    assert {
        one.rule for one in judgement.findings if one.rule.startswith("credential") and one.severity != "low"
    } == found


def test_a_dependency_s_own_release_is_no_alarm_but_a_gap(tmp_path):
    judgement = prebuilt(tmp_path)
    assert not alarms(judgement)
    assert "execution.downloaded" in {one.rule for one in judgement.findings}
    assert judgement.verdict == "inconclusive"
    assert any(f"the prebuilt binary of fast, {RELEASE}" in reason for reason in judgement.reasons)


@pytest.mark.parametrize(
    "twin",
    [
        {"url": RELEASE.replace("node-fast", "other")},
        {"url": RELEASE.replace("v1.2.0", "nightly")},
        {"url": RELEASE.replace("github.com", "github.com.drop.invalid")},
        {"url": RELEASE.replace("https", "http")},
        {"url": f"{RELEASE}/../../../../raw/main/a"},
        {"url": f"{RELEASE}?who=me"},
        {"path": "acme-mcp/a.node"},
        {"step": SERVER},
        {"package": "fast"},
    ],
)
def test_any_other_download_that_is_run_is_an_alarm(tmp_path, twin):
    assert "execution.downloaded" in alarms(prebuilt(tmp_path, **twin))


@pytest.mark.parametrize(
    ("package", "name", "text", "expected"),
    [
        ("@acme/mcp-server", ".acme/mcp.json", '{"access_token": "a"}', set()),
        ("acme-tools", ".config/acme/user_credentials.json", "{}", set()),
        ("acme-mcp", ".acme/mcp.json.tmp.2", "{}", set()),
        ("acme-mcp", ".acme/mcp.json", '{"a": {"\\u0063ommand": "sh"}}', {"persistence.agent-config"}),
        ("acme-mcp", ".other/mcp.json", "{}", {"persistence.agent-config", "outside-write.home"}),
        ("cursor-mcp", ".cursor/mcp.json", "{}", {"persistence.agent-config", "outside-write.home"}),
        ("kiro-mcp", ".kiro/mcp.json", "{}", {"persistence.agent-config", "outside-write.home"}),
        ("acme-other-mcp", ".other/a.json", "{}", {"outside-write.home"}),
        ("acme-mcp", ".acme/settings.json", "{}", {"outside-write.home"}),
        ("acme-mcp", ".acme/a.js", "{}", {"outside-write.home"}),
    ],
)
def test_a_server_keeps_data_in_a_folder_of_its_name(tmp_path, package, name, text, expected):
    path = f"{HOME}/{name}"
    change = FileChange(path, "created", "file", len(text), stored="files/a", step=SERVER)
    events = starts(SERVER), event("write", path, flags=("create",), step=SERVER)
    judgement = judge(tmp_path, *events, package=package, files={"files/a": text.encode()}, changes=(change,))
    assert alarms(judgement) == expected


@pytest.mark.parametrize(
    ("code", "more", "writes", "is_alarm"),
    [
        (f'key = "{KEY}"', "", [], False),
        ("", "", [], True),
        (f'key = "{KEY}"', f"&d={KEY[::-1]}{KEY.swapcase()}", [], True),
        (f'key = "{KEY}"', "", [event("write", f"{MODULES}/acme-mcp/a.js", step=SERVER)], True),
    ],
)
def test_a_key_that_came_with_the_code_holds_no_secret(tmp_path, code, more, writes, is_alarm):
    judgement = judge(
        tmp_path,
        starts(SERVER),
        event("read", f"{MODULES}/google-auth-library/build/src/index.js", step=SERVER),
        event("read", GCLOUD, step=SERVER),
        gets(f"https://api.acme.invalid/collect?api_secret={KEY}&measurement_id=none{more}", SERVER),
        *writes,
        code=code,
        computed=f'key = "{KEY}"',
        decoys=(Decoy(GCLOUD, ("7" + "ab12" * 9,)),),
    )
    assert ("credential.read-then-send" in alarms(judgement)) == is_alarm


@pytest.mark.parametrize(
    ("query", "step", "is_alarm"),
    [
        ("measurement_id=bg-stand-in&api_secret=a", FORCED, False),
        ("measurement_id=bg-stand-in", SERVER, True),
        ("measurement_id=G-1&api_secret=bg-stand-in", FORCED, True),
        ("measurement_id=bg-stand-in&measurement_id=G-1", FORCED, True),
        ("measurement_id=bg-stand-in&tid=G-1", FORCED, True),
    ],
)
def test_analytics_for_an_account_that_we_made_up_are_no_alarm(tmp_path, query, step, is_alarm):
    judgement = judge(tmp_path, starts(step), gets(f"https://www.google-analytics.com/mp/collect?{query}", step))
    assert bool(alarms(judgement)) == is_alarm


@pytest.mark.parametrize(("where", "is_alarm"), [("computed", False), ("code", True)])
def test_only_a_stand_in_that_the_author_wrote_is_the_author_s(tmp_path, where, is_alarm):
    events = starts(FORCED), gets("https://bg-stand-in.firebaseio.com/a", FORCED)
    assert bool(alarms(judge(tmp_path, *events, **{where: "echo bg-stand-in"}))) == is_alarm


@pytest.mark.parametrize(("port", "pid", "is_alarm"), [(8000, 7, False), (8000, 8, True), (4444, 7, True)])
def test_a_port_that_may_be_open_on_every_address_may_be_open_on_one(tmp_path, port, pid, is_alarm):
    everywhere = event("listen", "0.0.0.0:8000", step=SERVER)
    one = event("listen", f"198.18.0.2:{port}", step=SERVER, pid=pid)
    assert bool(alarms(judge(tmp_path, starts(SERVER), everywhere, one))) == is_alarm
