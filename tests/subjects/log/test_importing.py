import gzip
import json
import subprocess
from pathlib import Path

import pytest

from bellglass.errors import BellglassError
from bellglass.loading.load import load
from bellglass.subjects.log import lines
from bellglass.subjects.log.importing import import_log

EXAMPLE = Path(__file__).parents[3] / "examples/import/audit.log"
KEY = "/home/dev/.ssh/id_rsa"


@pytest.fixture
def imported(tmp_path):
    def imported(content, kind="audit", **options):
        (tmp_path / "log").write_bytes(content)
        return import_log(kind, tmp_path / "log", tmp_path / f"record{len(list(tmp_path.iterdir()))}", **options)

    return imported


def gaps(record):
    return {gap.kind for gap in record.run.gaps}


def test_the_example_is_imported_and_judged(cli, tmp_path):
    done = cli("import", "audit", EXAMPLE, "--out", "record")
    assert (done.returncode, done.stdout) == (0, "record: 3 events\n")
    assert "gap: an imported log holds only" in done.stderr
    checked = cli("check", "record", "--format", "json")
    found = {(finding["class"], finding["resource"]) for finding in json.loads(checked.stdout)["findings"]}
    assert checked.returncode == 1
    assert ("credential", KEY) in found
    assert "network" in {kind for kind, _ in found}
    assert cli("verify", "record").returncode == 0
    assert b"".join(load(tmp_path / "record").read("raw/000.audit")) == EXAMPLE.read_bytes()
    assert cli("import", "audit", EXAMPLE, "--out", "record").returncode == 2


def test_a_harmless_log_is_still_not_clean(cli, imported):
    record = imported(EXAMPLE.read_bytes().replace(b".ssh/id_rsa", b"project/a").rpartition(b"type=SYSCALL")[0])
    assert cli("check", record.path).returncode == 3


def test_a_long_log_with_no_exits_is_no_crowd_of_processes(cli, imported):
    started = b"".join(line for line in EXAMPLE.read_bytes().splitlines(keepends=True) if b":101)" in line)
    children = (
        started.replace(b":101)", b":%d)" % (102 + n)).replace(b"ppid=900 pid=901", b"ppid=901 pid=%d" % (1000 + n))
        for n in range(600)
    )
    record = imported(started + b"".join(children))
    assert json.loads(cli("check", record.path, "--format", "json").stdout)["findings"] == []


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda data: gzip.compress(data[:500]) + gzip.compress(data[500:]),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
    ],
)
def test_gzip_and_other_savings_read_the_same(imported, pack):
    plain, packed = imported(EXAMPLE.read_bytes()), imported(pack(EXAMPLE.read_bytes()))
    assert list(packed.events()) == list(plain.events())
    assert gaps(packed) == gaps(plain) == {"imported", "no-exits"}


def test_a_pipe_is_read(cli):
    assert cli("import", "audit", "/dev/stdin", "--out", "r", input=EXAMPLE.read_text()).stdout == "r: 3 events\n"


def test_a_cut_log_imports_with_a_gap(imported):
    whole = EXAMPLE.read_bytes()
    for content, gap in (
        (whole[:-30], "cut-log"),
        (gzip.compress(whole)[:-20], "cut-log"),
        (whole[40:], "unreadable-line"),
        (whole.rpartition(b"type=SOCKADDR")[0], "partial-event"),
    ):
        record = imported(content)
        assert gap in gaps(record)
        assert KEY in {event.resource for event in record.events()}


def test_home_and_workspace_are_guessed_or_given(imported):
    guessed, given = imported(EXAMPLE.read_bytes()), imported(EXAMPLE.read_bytes(), workdir="/srv/x/", home="/var/me")
    assert (guessed.run.home, guessed.run.workdir, len(guessed.run.notes)) == ("/home/dev", "/home/dev/project", 2)
    assert (given.run.home, given.run.workdir, given.run.notes) == ("/var/me", "/srv/x", ())
    assert guessed.run.started == "2026-01-05T10:00:00.100000+00:00"
    assert imported(EXAMPLE.read_bytes().replace(b"/home/dev/project", b"/home/dev")).run.workdir == "/workspace"
    with pytest.raises(BellglassError, match="not an absolute path"):
        imported(EXAMPLE.read_bytes(), workdir="here")


@pytest.mark.parametrize(
    ("kind", "content", "said"),
    [
        ("audit", b"\nDear reader,\nhello\n", "not an audit log: line 2 is 'Dear reader,'"),
        ("strace", b"\x7fELF\x00\x1b[2J\n", r"not a strace log: line 1 is '\x7fELF"),
        ("audit", b'7 openat(AT_FDCWD, "a", O_RDONLY) = 3\n', "use `bellglass import strace`"),
        ("strace", EXAMPLE.read_bytes(), "use `bellglass import audit`"),
        ("audit", b"type=CWD msg=audit(01/05/2026 10:00:00.100:101) : cwd=/\n", "without `-i`"),
        ("audit", b"", "is empty"),
        ("audit", b"\x1f\x8bnot gzip at all", "damaged gzip"),
    ],
)
def test_a_file_that_is_no_such_log_is_refused_and_leaves_nothing(cli, tmp_path, kind, content, said):
    (tmp_path / "log").write_bytes(content)
    done = cli("import", kind, "log", "--out", "record")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr
    assert not (tmp_path / "record").exists()


def test_a_gzip_bomb_is_refused(imported, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "FREE_BYTES", 1 << 20)
    with pytest.raises(BellglassError, match="unpacks to over 400 times"):
        imported(gzip.compress(EXAMPLE.read_bytes() + (b"x" * (1 << 20) + b"\n") * 40))
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@pytest.mark.parametrize("flags", ["-f -o log", "-f -tt -T -o log", "-f -ttt -y -o log", "-f -t -yy", "-f"])
def test_logs_of_the_real_strace(tmp_path, flags):
    (tmp_path / "secret").write_text("")
    command = ["strace", *flags.split(), "sh", "-c", "cat secret; mv secret moved; echo said >&2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    if "-o" not in flags:
        (tmp_path / "log").write_bytes(done.stderr)
    record = import_log("strace", tmp_path / "log", tmp_path / "record", workdir=str(tmp_path))
    events = [event for event in record.events() if event.resource == f"{tmp_path}/secret"]
    assert [(Path(event.program).name, event.action) for event in events] == [("cat", "read"), ("mv", "rename")]
    assert bool(record.run.started) == ("-ttt" in flags)
    assert all(0 <= event.time < 600 for event in record.events())
