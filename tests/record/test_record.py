import json

import pytest

from bellglass.errors import BellglassError
from bellglass.loading.load import load, load_all
from bellglass.record.run import Gap
from bellglass.record.store import new_folder
from tests.records import event, make_record


def test_events_come_back_numbered_and_exact(tmp_path):
    names = ["/plain", "/caf\udce9", "/new\nline"] * 5000
    record = make_record(tmp_path / "r", [event("read", name) for name in names])
    assert [(found.seq, found.resource) for found in load(record.path).events()] == list(enumerate(names, 1))
    assert (record.run.events, record.verify()) == (15000, [])


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda folder: (folder / "raw/stdout").write_text("other"), "raw/stdout does not match its hash"),
        (lambda folder: (folder / "raw/stdout").unlink(), "raw/stdout is missing"),
        (lambda folder: (folder / "files/extra").touch(), "files/extra was added"),
        (lambda folder: (folder / "run.json").unlink(), "run.json is missing: the run never finished"),
        (lambda folder: rewrite(folder, gaps=[]), "run.json does not match its own hash"),
    ],
)
def test_verify_names_any_change(tmp_path, damage, problem):
    record = make_record(tmp_path / "r", files={"raw/stdout": b"text"}, gaps=(Gap("lost", "events were lost"),))
    damage(record.path)
    assert load(record.path).verify() == [problem]


def rewrite(folder, **changes):
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | changes))


def test_a_damaged_event_file_reads_as_far_as_it_can(tmp_path):
    record = make_record(tmp_path / "r", [event("read", f"/{number}") for number in range(50_000)])
    file = record.path / "events.jsonl.zst"
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert 0 < len(list(record.events())) < 50_000
    assert record.verify() == ["events.jsonl.zst does not match its hash"]


def test_a_newer_format_is_refused_by_name(tmp_path):
    rewrite(make_record(tmp_path / "r").path, format=99)
    with pytest.raises(BellglassError, match="record format 99"):
        load(tmp_path / "r")


def test_no_name_in_a_record_leads_out_of_it(tmp_path):
    (tmp_path / "secret").write_text("secret")
    record = make_record(tmp_path / "r")
    (record.path / "raw/link").symlink_to(tmp_path / "secret")
    assert [list(record.read(name)) for name in ("../secret", str(tmp_path / "secret"), "raw/link")] == [[], [], []]


def test_a_folder_of_records_opens_in_order_and_not_those_a_subject_left(tmp_path):
    for name in ("set/b", "set/a/1"):
        make_record(tmp_path / name, files={"files/workspace/run.json": b"{}"})
    assert [record.path for record in load_all([tmp_path])] == [tmp_path / "set/a/1", tmp_path / "set/b"]


def test_a_folder_is_never_reused(tmp_path):
    with pytest.raises(BellglassError, match="already exists"):
        new_folder(tmp_path)
