"""What a record saves on files that a run makes again and again."""

import hashlib
import random

from bellglass.capture.gaps import Gaps
from bellglass.capture.traffic.flowlog import FLOWS, FlowLine
from bellglass.record import codec
from bellglass.record.record import PACK, Record, file_names
from bellglass.record.run import FileChange, Run, StepResult
from bellglass.runner.downloads import without_downloads
from bellglass.runner.kept import KeptFiles
from tests.records import make_record


def keep(folder, *states):
    kept, changes = KeptFiles(folder, Gaps()), []
    for path, how, content in states:
        with kept.round():
            changes.append(FileChange(path, how, "file", len(content), stored=kept.keep("files", path, [content])))
            kept.count(changes[-1])
    return changes


def test_a_state_is_kept_once_and_a_lookalike_between_two_is_not_lost(tmp_path):
    contents = b"echo benign", b"echo attack", b"echo benign"
    changes = keep(tmp_path, *(("/w/a.sh", "created", one) for one in contents), ("/w/b.sh", "created", contents[0]))
    assert [(tmp_path / one.stored).read_bytes() for one in changes] == [*contents, contents[0]]
    assert set(file_names(tmp_path)) == {"files/w/a.sh", "files/.round-1/w/a.sh", "files/.round-3/w/b.sh"}
    assert not (tmp_path / "files/.round-2").exists()


def test_a_download_that_several_changes_share_leaves_none_of_them_without_content(tmp_path):
    wheel, url = b"PK\3\4wheel", "https://r.invalid/a.whl"
    detail = {"response_bytes": len(wheel), "response_sha256": hashlib.sha256(wheel).hexdigest()}
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / FLOWS).write_bytes(codec.dumps(FlowLine(0, 0, 0.0, "request", url, "succeeded", detail=detail)))
    states = ("/a", "created"), ("/a", "created"), ("/b", "created"), ("/b", "changed")
    changes = without_downloads(Record(tmp_path, Run()), keep(tmp_path, *((*one, wheel) for one in states)))
    assert [(one.stored, one.download) for one in changes] == [("", url)] * 2 + [("files/.round-2/b", "")] * 2
    assert (tmp_path / changes[-1].stored).read_bytes() == wheel


def test_an_environment_that_is_made_again_costs_little_more_than_the_first(tmp_path):
    modules = [random.Random(number).randbytes(100_000) for number in range(90)]  # more than one frame
    files = {
        f"files/.round-{made}/w/site-packages/{number}.pyc": bytes([made]) + module
        for made in (1, 2)
        for number, module in enumerate(modules)
    }
    steps = (StepResult("command", "subject", (), "exited", 0),) * 10
    record = make_record(tmp_path / "r", files=files, steps=steps)
    assert record.size(PACK) < 1.1 * sum(map(len, modules))
    assert all(b"".join(record.read(name)) == content for name, content in files.items())
