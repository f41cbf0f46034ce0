import pytest

from bellglass import check
from tests.records import event, make_record


@pytest.mark.parametrize(("to_file", "rules"), [(False, ["execution.decoded"]), (True, [])])
def test_a_decoder_that_ends_before_its_shell_starts_still_feeds_it(tmp_path, to_file, rules):
    decoder = {"pid": 8, "program": "/usr/bin/base64"}
    events = [
        event("exec", "/usr/bin/bash", argv=("bash", "job.sh")),
        event("spawn", "/usr/bin/bash", child=8),
        *([event("write", "/workspace/out.txt", pid=8)] if to_file else []),
        event("exec", "/usr/bin/base64", argv=("base64", "-d"), **decoder),
        event("exit", "/usr/bin/base64", **decoder),
        event("spawn", "/usr/bin/bash", child=9),
        event("exec", "/usr/bin/dash", argv=("sh",), pid=9),
    ]
    assert [one.rule for one in check(make_record(tmp_path / "record", events)).findings] == rules
