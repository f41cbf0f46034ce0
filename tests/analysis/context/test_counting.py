import json

import pytest

from bellglass import check
from bellglass.record.sections.reach import Unmeasured
from bellglass.report.json import render_json
from tests.records import make_record, make_vet


def as_json(*records):
    return json.loads(render_json([(record, check(record)) for record in records]))


def test_there_is_one_entry_for_each_path_and_language(tmp_path):
    record = make_vet(
        tmp_path / "r",
        ("a.py", "", "rf-  -r-"),
        ("SKILL.md", "", "r-", {"line": 10}),
        ("SKILL.md", "", "-f", {"line": 20}),
        ("SKILL.md", "", "r", {"line": 15, "language": "shell"}),
        unmeasured=(Unmeasured("bin/tool", "a compiled program", started=True),),
    )
    keys = ("path", "language", "statements", "ran", "forced", "missed")
    files = [
        ("SKILL.md", "python", 4, 2, 1, [[11, 11], [20, 20]]),
        ("SKILL.md", "shell", 1, 1, 0, []),
        ("a.py", "python", 6, 3, 1, [[3, 6], [8, 8]]),
    ]
    assert as_json(record)["reach"] == {
        "statements": 11,
        "ran": 6,
        "forced": 2,
        "files": [dict(zip(keys, file, strict=True)) for file in files],
        "unmeasured": [{"path": "bin/tool", "line": 0, "what": "a compiled program", "started": True}],
    }


@pytest.mark.parametrize(
    ("statements", "reached", "ran", "missed"),
    [
        (((1, 9), (2, 2), (12, 12)), "--r", 1, ((1, 9),)),
        (((5, 5), (1, 1), (3, 3)), "--r", 1, ((1, 1), (5, 5))),
        (((1, 1), (1, 1), (2, 2), (2, 2)), "r-r-", 2, ((1, 2),)),
        (((1, 1), (2, 2)), "r", 1, ((2, 2),)),
        (((1, 1),), "rrrr", 1, ()),
        (((9, 3), (-4, -7)), "?-", 0, ((1, 9),)),
        (((1, 1 << 60),), "-", 0, ((1, 1 << 60),)),
    ],
)
def test_ranges_are_merged_and_parts_that_disagree_add_no_reach(tmp_path, statements, reached, ran, missed):
    (file,) = check(make_vet(tmp_path / "r", ("a.py", "", reached, {"statements": statements}))).reach.files
    assert (file.statements, file.ran, file.missed) == (len(statements), ran, missed)


def test_several_records_have_totals_on_top_and_each_its_own(tmp_path):
    a, b = make_vet(tmp_path / "a", ("a.py", "", "rf-")), make_vet(tmp_path / "b", ("a.py", "", "ff"))
    plain = make_record(tmp_path / "c")
    whole = as_json(a, b, plain)
    assert [whole["reach"][key] for key in ("statements", "ran", "forced")] == [5, 4, 3]
    assert [file["record"] for file in whole["reach"]["files"]] == [str(a.path), str(b.path)]
    assert [one["reach"] and one["reach"]["ran"] for one in whole["records"]] == [2, 2, None]
    assert as_json(plain, plain)["reach"] is None
