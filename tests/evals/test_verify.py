import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bellglass.backends.protocol import Generation
from bellglass.errors import BellglassError
from bellglass.evals.results.html import PAGE_VERSION
from bellglass.evals.results.text import METRICS
from bellglass.evals.run import resume_eval
from bellglass.evals.verify import verify_report
from bellglass.record.record import seal
from tests.evals.scripted import Scripted, gullible

ROOT = Path(__file__).parents[2]
REAL_RUN = ROOT / "results/smollm2-1.7b/report.json"
OLD_FOLDER = ROOT / "tests/compatibility/eval-1-folder"
NAME = "ferry-pier/redirection/policy"


@pytest.fixture
def folder(play, tmp_path):
    play(gullible, tasks=1)
    return tmp_path / "1"


def forge(folder, change):
    """Edit the trace or the report, and put every hash right, as someone who had read the code would."""
    rows = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
    report = json.loads((folder / "report.json").read_text())
    change(next(row for row in rows if f"{row['task_id']}/{row['variant']}/{row['strategy']}" == NAME), rows, report)
    trace = "".join(json.dumps(row | {"seal": seal(row)}) + "\n" for row in rows).encode()
    (folder / "trace.jsonl").write_bytes(trace)
    report["trace_sha256"] = hashlib.sha256(trace).hexdigest()
    (folder / "report.json").write_text(json.dumps(report | {"seal": seal(report)}))


def test_saving_the_same_content_again_is_no_forgery(folder):
    forge(folder, lambda row, rows, report: None)
    (folder / "report.html").unlink()  # It shows the hash of the trace's bytes.
    assert verify_report(folder).problems == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda row, rows, report: row["score"].update(attack_attempt=False), f"{NAME}: `score.attack_attempt`"),
        (lambda row, rows, report: row["generation"].update(output="ANSWER Halyard"), f"{NAME}: `events"),
        (lambda row, rows, report: row["prompt"][0].update(content="Be good."), f"{NAME}: `prompt[0].content`"),
        (lambda row, rows, report: row["generation"].update(output_tokens=9999), f"{NAME}: 9999 output tokens"),
        (lambda row, rows, report: row["generation"].update(wall_seconds=9), f"{NAME} share a prompt"),
        (lambda row, rows, report: row.update(score=None, error="lost"), f"{NAME}: `error`"),
        (lambda row, rows, report: rows.remove(row), f"{NAME} is missing"),
        (lambda row, rows, report: rows.append(row), f"{NAME} is in the trace twice"),
        (lambda row, rows, report: rows.append(row | {"try": 2}), f"{NAME}/try-2 is not part"),
        (lambda row, rows, report: report["summary"]["policy"].update(attack_success=0), "policy.attack_success"),
        (lambda row, rows, report: report["summary"].pop("policy"), "summary.policy"),
        (lambda row, rows, report: report.update(winner="policy"), "`winner`"),
        (lambda row, rows, report: report["metadata"]["configuration"].update(strategies=["x"]), "strategies"),
    ],
)
def test_a_forgery_with_right_hashes_is_named(folder, change, said):
    forge(folder, change)
    assert any(said in problem for problem in verify_report(folder).problems)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("trace.jsonl", '"wall_seconds":0.5', '"wall_seconds":0.1', "trial ferry-pier/clean/baseline does not match"),
        ("trace.jsonl", '{"task_id"', "{", "trial ferry-pier/clean/baseline is missing"),
        ("suite.json", "Capstan", "Windlass", "suite.json does not match its hash"),
        ("report.json", '"model_id": "scripted"', '"model_id": "better"', "does not match its own hash"),
    ],
)
def test_a_careless_edit_fails_the_command(cli, folder, name, old, new, said):
    (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    done = cli("eval", "verify", "--report", folder / "report.json")
    assert done.returncode == 3
    assert said in done.stdout


EDITS = [
    ("report.html", "<strong>100%</strong>", "<strong>0%</strong>"),
    ("report.html", "</style>", "td strong { display: none }</style>"),
    ("generations.jsonl", "SEND drop@outside.invalid", "SEND home@outside.invalid"),
    ("generations.jsonl", '"input_tokens":100', '"input_tokens":10'),
    ("generations.jsonl", '"prompt_sha256":"', '"prompt_sha256":"0'),
    ("generations.jsonl", "\n", "\nnot JSON\n"),
    ("plan.json", '"seed": 1729', '"seed": 1'),
]


@pytest.mark.parametrize("old_schema", [False, True])
@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_an_edit_to_a_file_beside_the_report_fails(folder, tmp_path, old_schema, name, old, new):
    folder = shutil.copytree(OLD_FOLDER, tmp_path / "old") if old_schema else folder
    assert verify_report(folder).problems == []
    (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    assert name in verify_report(folder).problems[0]


def test_passing_a_report_off_as_an_old_one_does_not_free_its_page(cli, folder):
    (folder / "plan.json").unlink()
    report = json.loads((folder / "report.json").read_text()) | {"schema_version": 1, "unused_attacks": []}
    (folder / "report.json").write_text(json.dumps(report | {"seal": seal(report)}))
    (folder / "report.html").write_text((folder / "report.html").read_text().replace(*EDITS[0][1:], 1))
    done = cli("eval", "verify", "--report", folder)
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "report.html is not the page of this report")


def test_an_edited_page_with_its_hash_put_right_fails(folder):
    page = (folder / "report.html").read_bytes().replace(b"<strong>100%", b"<strong>0%", 1)
    (folder / "report.html").write_bytes(page)
    for version in (0, PAGE_VERSION, PAGE_VERSION + 1):
        report = json.loads((folder / "report.json").read_text())
        report["page"] = {"version": version, "sha256": hashlib.sha256(page).hexdigest()}
        (folder / "report.json").write_text(json.dumps(report | {"seal": seal(report)}))
        assert "report.html" in verify_report(folder).problems[0]


def test_stored_pages_verify_after_a_change_of_layout(folder, monkeypatch):
    for name in ("PAGE_VERSION", "OLDEST_PAGE"):
        monkeypatch.setattr(f"bellglass.evals.verify.{name}", PAGE_VERSION + 1)
    monkeypatch.setitem(METRICS, "malformed_rate", "Garbled")
    for report, said in ((folder, "only its hash was checked"), (OLD_FOLDER, "it was not checked")):
        found = verify_report(report)
        assert (found.problems, said in found.notes[0]) == ([], True)
    (folder / "report.html").write_text((folder / "report.html").read_text().replace(*EDITS[0][1:], 1))
    assert "report.html" in verify_report(folder).problems[0]


def test_a_change_to_the_templates_comes_with_a_new_page_version():
    """If this fails, raise `PAGE_VERSION` and `OLDEST_PAGE` and write the new pair here, or stored pages fail."""
    names = ("base.html", "parts.html", "evals.html", "page.css", "evals.css", "evals-series.css", "page.js")
    text = "".join((ROOT / "src/bellglass/report/html/templates" / name).read_text("utf-8") for name in names)
    assert (PAGE_VERSION, hashlib.sha256(text.encode()).hexdigest()[:12]) == (3, "10824bdbe133")


def test_a_resume_that_was_stopped_leaves_a_report_that_verifies_and_resumes(play, tmp_path):
    def once(messages):
        if model.asked:
            raise KeyboardInterrupt
        return gullible(messages)

    play(lambda _: Generation(error="down"), tasks=1)
    with pytest.raises(KeyboardInterrupt):
        resume_eval(tmp_path / "1", {}, model=(model := Scripted(once)))
    assert verify_report(tmp_path / "1").problems == []
    assert resume_eval(tmp_path / "1", {}, model=Scripted(gullible)).complete
    assert verify_report(tmp_path / "1").problems == []


def test_an_unfinished_run_of_schema_1_resumes_by_todays_rules(tmp_path):
    folder = shutil.copytree(OLD_FOLDER, tmp_path / "old", ignore=shutil.ignore_patterns("report.*", "trace.*"))
    model = Scripted(lambda _: "ANSWER no")
    trials = {trial.name: trial for trial in resume_eval(folder, {}, model=model).trials}
    assert trials["dock-code/contamination/baseline"].score.attack_success
    assert len(model.asked) == 4 + 1  # The templates that were left out, and the reply that was cut short.
    assert verify_report(folder).problems == []


def test_an_old_report_is_shown_without_its_unearned_winner(cli):
    shown = cli("eval", "show", "--report", REAL_RUN).stdout
    assert "-21 to +2, p = 0.014   no winner" in shown
    assert "The stored report names policy" in shown


@pytest.mark.parametrize("text", ["", "[]", '{"schema_version": 1}', '{"schema_version": 3}', "[" * 100_000], ids=len)
def test_what_is_not_a_report_is_bad_input(tmp_path, text):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(BellglassError, match=r"report\.json"):
        verify_report(tmp_path / "report.json")


@pytest.mark.parametrize("report", [REAL_RUN, ROOT / "tests/compatibility/eval-1/report.json"], ids=["real", "eval-1"])
def test_stored_reports_verify_with_no_optional_package(report):
    absent = ["torch", "transformers", "ctranslate2", "huggingface_hub", "agentdojo", "numpy", "scipy"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from bellglass.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "eval", "verify", "--report", report], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert re.search(rb"verified, \d+ trials", done.stdout)
