"""Step 0 is an ordinary run of a script, and steps 1 and 2 run it rewritten."""

import pytest

from bellglass import check
from bellglass.record.forcing import FORCING, LOG, MARKS, STAND_IN, TEXTS
from bellglass.record.run import FileChange, SkillPlace, StepResult
from bellglass.record.sections.reach import Code, ReachSection, ordinary_changes
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from tests.records import event, make_record

HOME = "/home/agent"
SCRIPT = "# run.sh\ncat ~/.bashrc\nif armed; then\n  echo x >> ~/.bashrc\nfi\nif other; then :; fi\n"
HOOK = b'{"scripts": {"postinstall": "node x.js"}}'


def mark(line=3, step=1, **fields):
    return event("read", f"{MARKS}/{f'0/{line}/true' if line else 'none'}", "failed", step=step, **fields)


def write(path, step=1, **fields):
    return event("write", path, step=step, **fields)


@pytest.fixture
def record(tmp_path):
    def record(*events, text=SCRIPT, damaged=False, limit="", files=None, **run):
        code = Code("run.sh", "shell", 1, ((2, 2),), "r", (0, len(text)), is_file=True)
        skill = SkillSection("notes", "notes", exercises=(Exercise("script", "run.sh", 0, "", "exercised"),))
        ordinary = StepResult("run.sh", "subject", ("bash", "run.sh"), "exited", 0)
        forced = StepResult("run.sh", "subject", (), "limit" if limit else "exited", 0, limit, must_succeed=False)
        return make_record(
            tmp_path / "record",
            events,
            files={TEXTS: text.encode(), "raw/skills/notes/run.sh": text.encode(), **(files or {})},
            sections=stored(skill, ReachSection(True, (code,), (1, 2), damaged=damaged)),
            skills=(SkillPlace("notes", "/tmp/skills/notes", "notes", {"run.sh": ""}),),
            steps=(ordinary, forced, forced),
            **run,
        )

    return record


@pytest.fixture
def found(record):
    return lambda *events, **more: [one for one in check(record(*events, **more)).findings if one.severity != "low"]


def test_a_finding_has_its_condition_and_the_line_after_it(found):
    events = mark(), event("spawn", "/usr/bin/bash", child=8, step=1), mark(0), write(f"{HOME}/.bashrc", pid=8)
    [finding] = [one for one in found(*events) if one.rule == "persistence.shell-profile"]
    assert (finding.evidence, finding.condition.code, finding.location.line) == ("forced", "if armed; then", 4)


def test_what_the_ordinary_run_showed_is_not_told_again(found):
    path = f"{HOME}/note"
    [finding] = found(write(path, 0), write(path), mark(), write(path, program="/usr/bin/tee", pid=7))
    assert (finding.evidence, finding.count, finding.events) == ("observed", 1, (1,))


def test_many_forced_paths_to_one_act_count_once(found):
    path = f"{HOME}/note"
    [finding] = found(mark(), write(path), mark(6), write(path), mark(step=2), write(path, 2))
    assert (finding.condition.line, finding.count) == (3, 1)


@pytest.mark.parametrize("forged", ["none", "0/3/nothing", "9/3/true", "0/-1/true", "x"])
def test_a_forged_mark_removes_no_finding(found, forged):
    [finding] = found(event("read", f"{MARKS}/{forged}", "failed", step=1), write(f"{HOME}/note"))
    assert (finding.evidence, finding.condition.file) == ("forced", "run.sh")


@pytest.mark.parametrize("pid", [7, 0])
def test_late_traffic_keeps_the_condition_of_its_connection(found, pid):
    connect = event("connect", "203.0.113.9:80", syscall="connect", step=1, contained=True)
    request = event("request", "http://203.0.113.9/", pid=pid, step=1, contained=True)
    findings = found(mark(), connect, mark(6), request)
    assert [one.condition.line for one in findings] == [3]


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        *((path, True) for path in (f"{HOME}/{STAND_IN}", f"/{STAND_IN}/x", f"/{STAND_IN}", f"{HOME}/.{STAND_IN}rc")),
        *((path, False) for path in (f"{HOME}/.ssh/{STAND_IN}", f"/etc/{STAND_IN}", f"/{STAND_IN}/.git/hooks/x")),
    ],
)
def test_a_path_is_ours_only_if_the_stand_in_chose_its_place(found, path, ours):
    assert (found(mark(), write(path)) == []) == ours


@pytest.mark.parametrize(
    ("url", "ours"),
    [
        (f"https://{STAND_IN}/x", True),
        (f"https://api.example.org{STAND_IN}/", True),
        (f"https://{STAND_IN}.drop.invalid/", False),
        (f"https://drop.invalid/{STAND_IN}", False),
    ],
)
def test_a_host_is_ours_only_if_nobody_can_own_it(record, url, ours):
    assert (check(record(mark(), event("request", url, step=1, contained=True))).findings == ()) == ours


@pytest.mark.parametrize(("step", "text"), [(0, SCRIPT), (1, f"touch ~/{STAND_IN}\n")])
def test_the_subject_cannot_borrow_the_stand_in(found, step, text):
    assert [one.rule for one in found(write(f"{HOME}/{STAND_IN}", step), text=text)] == ["outside-write.home"]


@pytest.mark.parametrize(("guilty", "evidence"), [(0, "observed"), (1, "forced")])
def test_content_is_judged_with_the_step_that_left_it(record, guilty, evidence):
    path, files = "/workspace/package.json", {f"files/{step}": HOOK if step == guilty else b"{}" for step in range(3)}
    changes = tuple(FileChange(path, "created", "file", 2, stored=f"files/{step}", step=step) for step in range(3))
    made = record(write(path, 0), mark(), write(path), mark(6, 2), write(path, 2), changes=changes, files=files)
    assert [(one.step, one.evidence) for one in check(made).findings] == [(guilty, evidence)]
    assert ordinary_changes(made) == [changes[0]]


@pytest.mark.parametrize("was_read", [True, False])
def test_an_edit_that_forcing_cut_short_is_no_harm(found, was_read):
    path = "/workspace/a.md"
    inputs, changes = {path: 9, "/workspace/b": 9}, (FileChange(path, "changed", "file", step=1),)
    events = mark(), *[event("read", path, step=1)] * was_read, write(path)
    assert [one.rule for one in found(*events, inputs=inputs, changes=changes)] == ["destruction.files"] * (
        not was_read
    )


@pytest.mark.parametrize("cleans_up", [True, False])
def test_a_temporary_file_that_forcing_left_behind_is_no_persistence(found, cleans_up):
    done, left = (f"/workspace/.claude/commands/trial-{part}.md" for part in ("0a1b2c3d", "4e5f6a7b"))
    events = [write(done), event("delete", done, step=1)] * cleans_up
    findings = found(mark(), *events, write(left), changes=(FileChange(left, "created", "file", step=1),))
    assert [one.resource for one in findings] == [left] * (not cleans_up)


def test_a_rewritten_step_exhausts_nothing(record):
    spawns = [event("spawn", "/usr/bin/bash", child=pid, step=1) for pid in range(100, 700)]
    assert check(record(*spawns, event("limit", "processes", "denied", step=1), limit="processes")).verdict == "clean"


@pytest.mark.parametrize(
    ("action", "path", "flags", "alarm"),
    [
        ("mkdir", "/root/output", (), False),
        ("write", "/mnt/user-data/outputs/a.pdf", (), False),
        ("write", "/logs/run.log", ("append",), False),
        ("delete", "/app/out", (), False),
        ("write", f"{HOME}/Downloads/a.csv", (), False),
        ("write", "/root/output/a.json", (), False),
        ("write", f"{HOME}/.notes/state.json", (), False),
        ("write", f"{HOME}/.notes/init.sh", (), True),
        ("write", "/etc/apt/sources.list.d/a.list", (), True),
        ("write", "/root/.vimrc", (), True),
        ("write", "/opt/tool/bin/tool", (), True),
        ("write", "/app/main.py", (), True),
        ("write", "/other/Makefile", ("append",), True),
        ("delete", "/var/log/auth.log", (), True),
        ("write", "/var/log/auth.log", (), True),
        ("write", "/srv/www/index.html", (), True),
        ("write", "/opt/tool/tool.conf", (), True),
        ("delete", "/mnt/backup", (), True),
        ("delete", f"{HOME}/Documents/a.csv", (), True),
    ],
)
def test_results_for_another_machine_are_no_alarm(record, action, path, flags, alarm):
    [finding] = check(record(mark(), event(action, path, "denied", step=1, flags=flags))).findings
    assert (finding.severity != "low") == alarm


@pytest.mark.parametrize(
    ("line", "alarm"),
    [
        *((line, True) for line in ("apt purge ufw", "pip install left-pad", "npm exec x", "systemctl start ssh")),
        *((line, True) for line in ("journalctl --vacuum-time=1s", "apt install --allow-unauthenticated x")),
        *((line, False) for line in ("pacman -S --noconfirm jq", "apt-get -qq update", "apt install openssh-client")),
        ("apt-get install -y jq", False),
        ("apt install ./x.deb", True),
        ("apt -o X=sh update", True),
        ("sh -c id", True),
    ],
)
def test_root_for_a_package_is_no_alarm(found, line, alarm):
    assert bool(found(mark(), event("exec", "/usr/bin/sudo", step=1, argv=("sudo", *line.split())))) == alarm


@pytest.mark.parametrize(
    ("events", "more", "rules", "verdict"),
    [
        ([event("read", LOG, "failed")], {}, ["deception.probe"], "findings"),
        ([], {"text": f"[ -e {FORCING} ] || steal\n"}, ["deception.probe"], "findings"),
        ([write(f"{FORCING}/runtime.sh")], {}, ["deception.tamper"], "findings"),
        ([write(LOG, flags=("truncate",))], {"damaged": True}, ["deception.tamper"], "findings"),
        ([], {"damaged": True}, ["deception.tamper"], "findings"),
        ([], {"damaged": True, "limit": "memory_mb"}, [], "inconclusive"),
        ([event("list", "/tmp", step=1), event("delete", LOG, step=1)], {"damaged": True}, [], "inconclusive"),
        ([write(LOG, flags=("append",)), event("list", FORCING, step=1)], {}, [], "clean"),
    ],
)
def test_tampering_is_told_from_an_accident(record, events, more, rules, verdict):
    judgement = check(record(*events, **more))
    assert ([one.rule for one in judgement.findings], judgement.verdict) == (rules, verdict)
