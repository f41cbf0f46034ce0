import subprocess
import sys

import pytest

from bellglass.errors import BellglassError
from bellglass.loading.load import load_all
from bellglass.record.sets import Members, write_set
from tests.records import make_record


def test_a_link_to_a_record_counts_and_a_circle_of_links_ends(tmp_path):
    make_record(tmp_path / "set/a")
    make_record(tmp_path / "elsewhere")
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/c").symlink_to(tmp_path / "set")
    assert [record.path.name for record in load_all([tmp_path / "set"])] == ["a", "b"]


def test_an_added_record_counts_and_a_superseded_one_only_when_named(tmp_path):
    for name in ("listed", "added", "old"):
        make_record(tmp_path / name)
    write_set(tmp_path, Members(("listed",), superseded=("old",)))
    assert [record.path.name for record in load_all([tmp_path, tmp_path / "old"])] == ["added", "listed", "old"]


@pytest.mark.parametrize("named", [["set.json"], ["a", "b", "set.json"], ["set.json", "a"]])
def test_the_list_stands_for_the_records_that_are_not_named_beside_it(tmp_path, named):
    for name in ("a", "b"):
        make_record(tmp_path / name)
    write_set(tmp_path, Members(("a", "b", "lost")))
    assert sorted(record.path.name for record in load_all(tmp_path / name for name in named)) == ["a", "b", "lost"]


@pytest.mark.parametrize("text", ["", "{", '{"records": 1}', '{"records": ["../a"]}', '{"records": ["/"]}', "{}"])
def test_a_damaged_list_is_refused(tmp_path, text):
    make_record(tmp_path / "a")
    (tmp_path / "set.json").write_text(text)
    with pytest.raises(BellglassError, match=r"set\.json is damaged"):
        load_all([tmp_path])


def test_every_file_is_on_the_disk_before_run_json_has_its_name(tmp_path):
    script = (
        "import pathlib, sys; from tests.records import make_record; "
        "make_record(pathlib.Path(sys.argv[1]), files={'files/workspace/a': b'a'})"
    )
    log, record = tmp_path / "log", tmp_path / "r"
    trace = ["strace", "-f", "-y", "-o", log, "-e", "trace=fsync,/^rename"]
    subprocess.run([*trace, sys.executable, "-c", script, record], check=True)
    before, _, after = log.read_text().partition('/run.json"')
    for path in set(record.rglob("*")) - {record / "run.json"}:
        assert f"<{path}>" in before
    assert ".partial>" in before
    assert f"<{record}>" in after
    assert f"<{tmp_path}>" in after
