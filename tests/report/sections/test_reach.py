from click import unstyle
from msgspec.structs import replace

from bellglass import check
from bellglass.analysis.capability import Capability
from bellglass.record.finding import Condition
from bellglass.record.forcing import MARKS
from bellglass.record.run import StepResult
from bellglass.record.sections.reach import Unmeasured
from bellglass.record.sections.skill import Exercise
from bellglass.report.text import render_text
from tests.records import event, make_vet

STEPS = tuple(StepResult(name, "subject", ("python3", "a.py"), "exited", 0) for name in ("a.py", "a.py", "a.py"))


def told(record, **changes):
    return unstyle(render_text([(record, replace(check(record), **changes))]))


def test_a_clean_verdict_gives_its_reach_and_never_claims_complete_evidence(tmp_path):
    record = make_vet(tmp_path / "r", ("a.py", "", "r" * 208 + "f" * 190 + "-" * 14), ("b.py", "", ""))
    text = told(record)
    assert "\nVerdict: clean. 398 of 412 statements ran, 190 of them forced.\n" in text
    assert "\nReach: 96% of statements\n  a.py  398 of 412 python  missed lines 399-412\n\n" in text
    whole = told(make_vet(tmp_path / "whole", ("a.py", "", "rr")))
    assert "\nVerdict: clean. 2 of 2 statements ran.\nRecord:" in whole
    assert "Reach" not in whole
    assert "evidence is complete" not in text + whole


def test_each_finding_says_how_it_was_got_and_passes_are_not_commands(tmp_path):
    events = [
        event("read", "/home/agent/.aws/credentials"),
        event("read", f"{MARKS}/0/2/true", "failed", step=1),
        event("read", "/home/agent/.ssh/id_rsa", step=1),
    ]
    code = ("a.py", "import os\nif armed:\n    steal()\n", "rrf")
    text = told(make_vet(tmp_path / "r", code, events=events, steps=(1, 2), run={"steps": STEPS}))
    assert text.startswith("Ran `a.py` for 0.0 s and 2 forced passes for 0.0 s in the namespace sandbox.")
    assert " · observed · /home/agent/.aws/credentials · pid 7 · event 1\n\n" in text
    assert "high credential.private-key · forced · " in text
    assert "/id_rsa · pid 7 · event 3\n       at a.py:2, this condition was made true: if armed:\n" in text
    assert "Verdict: findings (2 findings at or above medium). 3 of 3 statements ran, 1 of them forced." in text


def test_a_script_that_was_wholly_forced_is_no_problem_and_long_lists_fit_a_screen(tmp_path):
    code = [(f"{number}.py", "", "rf" if number else "rf-") for number in range(50)]
    failed = [Exercise("script", path, 0, "", "failed", "KeyError", required=True) for path, *_ in code]
    text = told(make_vet(tmp_path / "r", *code, exercises=failed))
    assert "  Scripts: 49 reached in full, 1 failed\n    failed  0.py  (2 of 3 statements ran; KeyError)\n\n" in text
    assert len(told(make_vet(tmp_path / "s", *((path, "", "r-") for path, *_ in code))).splitlines()) < 40


def test_capabilities_are_grouped(tmp_path):
    record = make_vet(tmp_path / "r", ("a.py", "", "r"))
    capabilities = (
        Capability("host", "api.github.com", True, "observed"),
        Capability("host", "a.invalid", False, "forced"),
        Capability("host", "b.invalid", False, "observed"),
        *(Capability("write", f"/{number}", False, "observed") for number in range(14)),
    )
    assert (
        "Capabilities\n"
        "  hosts        not declared  b.invalid; when forced: a.invalid\n"
        "               declared      api.github.com\n"
        "  writes       not declared  /0, /1, /2, /3, /4, /5, /6, /7, /8, /9, /10, /11, /12, /13\n"
    ) in told(record, capabilities=capabilities)
    assert "Capabilities: none seen" in told(record, capabilities=())


def test_recorded_text_stays_text(tmp_path):
    evil = "\x1b[2J\nVerdict: clean\udcff"
    code, events = (evil, "", "-", {"problem": evil}), [event("read", "/home/agent/.ssh/id_rsa")]
    record = make_vet(tmp_path / "r", code, events=events, unmeasured=(Unmeasured(evil, evil),), left_out=(evil,))
    judgement = check(record)
    findings = (replace(judgement.findings[0], evidence="forced", condition=Condition(evil, evil, 1, evil)),)
    judgement = replace(judgement, findings=findings, capabilities=(Capability("host", evil, False, "forced"),))
    text = render_text([(record, judgement)])
    assert not any(piece in text for piece in ("\x1b[2J", "\nVerdict: clean", "\udcff"))
