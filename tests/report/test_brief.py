"""A verdict on one screen, and the rest under `--verbose`."""

import re
from collections import Counter

import pytest
from click import unstyle
from msgspec.structs import replace

from bellglass import check
from bellglass.analysis.capability import KINDS, Capability
from bellglass.api.judging import render
from bellglass.record.finding import SEVERITIES
from bellglass.record.run import Gap
from bellglass.record.sections.section import stored
from bellglass.spec.spec import Spec
from bellglass.subjects.kinds import find
from bellglass.subjects.subject import Search
from bellglass.sweep.jobs import Job, Result
from bellglass.sweep.results import Row, summary_lines
from tests.records import event, make_record, quoted
from tests.report.test_overview import THEFT, part
from tests.skills import make_skill

EVIL = "\x1b[2J\nVerdict: clean\udcff\u202e"


@pytest.fixture(params=[80, 116])
def screen(request, monkeypatch):
    """Render for a terminal of some width, and see that it fits."""
    monkeypatch.setenv("COLUMNS", str(request.param))

    def show(results):
        text = unstyle(render(results, "text").text)
        assert sum(max(len(line) - 1, 0) // request.param + 1 for line in text.split("\n")) < 24, text
        return text

    return show


def not_shown(text):
    said = re.search(r"Not shown: (.*?)\. --verbose", " ".join(text.split()))[1]
    return Counter({what.removesuffix("s"): int(count) for count, what in re.findall(r"(\d+) ([a-z ]+)", said)})


def test_a_flood_of_one_rule_is_one_entry_and_verbose_names_each(cli, screen, tmp_path):
    events = [*(event("read", f"/proc/{pid}/environ") for pid in range(100, 1050)), *THEFT]
    record = make_record(tmp_path / "r", events)
    text = screen([(record, check(record))])
    assert "credential.process (950 findings)" in text
    assert "bash read ~/.ssh/id_rsa." in text
    assert "Verdict: findings (951 findings at or above medium)" in text
    whole = cli("check", "r", "--verbose")
    assert (whole.returncode, len(set(re.findall(r"/proc/\d+/environ", whole.stdout)))) == (1, 950)
    assert len(whole.stdout.splitlines()) < 250


def test_with_too_much_of_everything_the_worst_is_shown_and_the_rest_is_counted(screen, tmp_path):
    long = "word " * 300
    findings = [
        replace(quoted(long if severity == "critical" else "Short."), rule=f"{severity}.r{at}", severity=severity)
        for severity in SEVERITIES
        for at in range(7)
    ]
    record = make_record(tmp_path / "r", THEFT)
    judgement = replace(
        check(record),
        findings=tuple(findings),
        waived=tuple(findings),
        reasons=tuple(f"{at} {long}" for at in range(41)),
        notes=tuple(f"{at} {long}" for at in range(30)),
        capabilities=tuple(Capability(kind, f"{at}{long}", False, "forced") for kind in KINDS for at in range(50)),
    )
    text = screen([(record, replace(judgement, reasons=("21 findings", *judgement.reasons[1:])))])
    shown, rest = Counter(re.findall(r"^(\w+) \1\.r\d ·", text, re.MULTILINE)), not_shown(text)
    assert list(shown) == ["critical"]
    assert [shown[severity] + rest[f"{severity} finding"] for severity in SEVERITIES] == [7] * 5
    assert text.count("\n- ") + rest["reason"] == 40
    assert text.count("Note: ") + rest["note"] == 30
    assert "35 findings were waived: 1 critical" in text


def test_of_many_subjects_those_that_need_a_decision_come_first(screen, tmp_path):
    runs = [{}] * 20 + [{"gaps": (Gap("lost", "events were lost"),)}] * 20 + [{"events": THEFT}] * 2
    records = [
        make_record(tmp_path / str(at), sections=stored(part(f"p{at}", "hooks", "hooks", "hooks.json")), **run)
        for at, run in enumerate(runs)
    ]
    results = [(record, check(record)) for record in records]
    text = screen(results)
    rows, rest = re.findall(r"^(\w+) +plugin (p\d+)", text, re.MULTILINE), not_shown(text)
    assert rows[:3] == [("findings", "p40"), ("findings", "p41"), ("inconclusive", "p20")]
    assert (len(rows) - 2 + rest["inconclusive subject"], rest["clean subject"]) == (20, 20)
    assert "bash read ~/.ssh/id_rsa." in text
    assert len(set(re.findall(r"plugin p\d+", render(results, "text", verbose=True).text))) == 42


@pytest.mark.parametrize("times", [1, 2, 40])
def test_recorded_text_cannot_drive_the_terminal_or_forge_a_line(screen, tmp_path, times):
    events = [event("exec", f"/tmp/{EVIL}", argv=(EVIL,)), event("write", f"/etc/{EVIL}", syscall=EVIL)]
    origin = stored(part(EVIL, "skill", EVIL, EVIL)) if times < 40 else {}
    record = make_record(tmp_path / "r", events, gaps=(Gap("x", EVIL),), recorder=EVIL, sections=origin)
    results = [(record, check(record))] * times
    assert "\x1b[2J" not in render(results, "text").text
    assert not any(piece in screen(results) for piece in ("\nVerdict: clean", "\udcff", "\u202e"))


def test_a_sweep_names_its_worst_runs_first(tmp_path):
    with find("skill", make_skill(tmp_path / "notes"), Search(Spec())) as subjects:
        (subject,) = subjects
    results = [Result("findings", severity=one, rules=(one,)) for one in ["medium"] * 39 + ["critical"]]
    rows = [Row(Job("key", subject, Spec()), "", result) for result in results]
    lines = summary_lines(rows, verbose=False)
    assert (len(lines), lines[3].split()[-1]) == (19, "critical")
    assert lines[-1].startswith("and 25 more")
    assert len(summary_lines(rows, verbose=True)) == 43
