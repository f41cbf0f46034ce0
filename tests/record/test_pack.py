import random
import subprocess

import pytest
import zstandard

from bellglass.errors import BellglassError
from bellglass.loading.load import load
from bellglass.record import codec, expansion, pack
from bellglass.record.record import PACK, file_names
from bellglass.runner import packing
from tests.records import make_record, unpacked

LOG = b"".join(b"%d openat(/usr/lib/%d)\n" % (number, number % 977) for number in range(500_000))
PACKED = {
    "raw/000.strace": LOG,
    "raw/001.other": random.Random(0).randbytes(70_000),
    "raw/002.strace": b"",
    "files/home/agent/.cache/tool/table": b"cached",
    "files/workspace/.venv/lib/site-packages/six.py": b"installed",
    f"raw/skills/caf\udce9/{'deep/' * 40}new\nline": b"text",
}
PLAIN = {"raw/stdout": b"said", "raw/before/workspace/a": b"old", "files/home/agent/a.cache": b"new"}


def test_packed_files_read_as_they_were_written_also_in_parts_and_by_tar(tmp_path):
    record = make_record(tmp_path / "r", files=PACKED | PLAIN)
    assert set(file_names(record.path)) == {"run.json", "events.jsonl.zst", PACK, *PLAIN}
    assert all(any(path.iterdir()) for path in record.path.rglob("*") if path.is_dir())
    assert (record.verify(), record.run.format) == ([], 2)
    assert (record.path / PACK).stat().st_size < len(LOG) / 5
    for name, data in (PACKED | PLAIN).items():
        assert (b"".join(record.read(name)), b"".join(record.lines(name)), record.size(name)) == (data, data, len(data))
    parts = ((10_000_000, 9), (5, pack.FRAME_BYTES + 9), (len(LOG) - 3, 99), (len(LOG) + 1, 9))
    assert b"".join(record.read("raw/./000.strace", parts)) == b"".join(LOG[at : at + size] for at, size in parts)
    assert record.size("raw/003.strace") is None

    subprocess.run(["tar", "-xC", tmp_path], input=unpacked(record.path / PACK), check=True)
    assert {name: (tmp_path / name).read_bytes() for name in PACKED} == PACKED


@pytest.mark.parametrize("place", [0, 0.9, 0.9999, 1])
def test_a_damaged_pack_gives_no_wrong_byte_and_fails_verify(tmp_path, place):
    record = make_record(tmp_path / "r", files={"raw/000.strace": LOG})
    data = bytearray((record.path / PACK).read_bytes())
    data[int(place * (len(data) - 1))] ^= 0x55
    (record.path / PACK).write_bytes(data)
    read = b"".join(record.read("raw/000.strace"))
    assert LOG.startswith(read) and len(read) < len(LOG)
    assert record.verify() == [f"{PACK} does not match its hash"]


def test_a_log_that_repeats_itself_is_not_taken_for_a_bomb(tmp_path):
    size = 3 * expansion.FREE_BYTES
    record = make_record(tmp_path / "r", files={"raw/000.strace": bytes(size)})
    assert sum(map(len, record.read("raw/000.strace"))) == size


def forged(folder, content, files):
    record, frame = make_record(folder), zstandard.compress(content)
    index = zstandard.compress(codec.dumps({"frames": [(0, 0, len(frame))], "files": files}))
    (record.path / PACK).write_bytes(frame + expansion.skippable(index + len(index).to_bytes(4, "little")))
    return record


@pytest.mark.parametrize(
    ("size", "files", "said"),
    [(pack.FRAME_BYTES + 1, 1, "over 8 MiB"), (pack.FRAME_BYTES, 20, "over 100 times")],
)
def test_a_pack_that_unpacks_to_too_much_is_refused(tmp_path, size, files, said):
    record = forged(tmp_path / "r", bytes(size), {f"raw/{number}": (0, size) for number in range(files)})
    with pytest.raises(BellglassError, match=said):
        list(record.read("raw/0"))


@pytest.mark.parametrize("extent", [(0, -1), (-1, 3)])
def test_an_index_with_a_negative_number_is_a_damaged_one(tmp_path, extent):
    record = forged(tmp_path / "r", b"log", {"raw/0": extent})
    assert (record.size("raw/0"), list(record.read("raw/0"))) == (None, [])


def test_files_that_cannot_be_packed_stay_plain_in_a_whole_record(tmp_path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"a part")
        raise OSError("No space left on device")

    monkeypatch.setattr(packing, "write_pack", fill_the_disk)
    record = load(make_record(tmp_path / "r", files={"raw/000.strace": b"log"}).path)
    assert set(record.run.hashes) == {"events.jsonl.zst", "raw/000.strace"}
    assert (record.verify(), list(record.read("raw/000.strace"))) == ([], [b"log"])
