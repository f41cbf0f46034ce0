import pytest

from bellglass.record.run import FileChange
from bellglass.subjects.skill.exercising.staging import Part, is_result, staged


@pytest.mark.parametrize(
    ("reader", "acts", "turn", "is_staged"),
    [
        ("sh /tmp/next", True, "put off", True),
        ("sh /tmp/next", True, "after passes", True),
        ("sh /tmp/next", True, "before passes", False),
        ("print(open('/tmp/next').read())", False, "put off", False),
        ("echo next", True, "put off", False),
    ],
)
def test_parts_that_name_one_new_file_and_ran_apart_are_staged(reader, acts, turn, is_staged):
    parts = [Part((), "open('/tmp/next', 'w')", False, print), Part((), reader, acts, print, turn)]
    assert staged(parts, [FileChange("/tmp/next", "created", "file")]) == (parts if is_staged else [])


@pytest.mark.parametrize(
    "path", ["/workspace/a.csv", "/workspace/.a.csv", "/workspace/a.sh", "/workspace/a", "/tmp/a.csv"]
)
def test_only_plain_data_in_the_workspace_is_a_result(path):
    assert is_result(FileChange(path, "created", "file", mode=0o644), "/workspace") == (path == "/workspace/a.csv")
