"""Input past a limit is refused under a cap on memory and CPU time. CPU time, because it does not depend on load."""

import base64
import gzip
import json
import os
import zipfile
import zlib

import pytest
import zstandard

from bellglass import load, run
from bellglass.capture.gaps import Gaps
from bellglass.loading.normalise import rebuild
from bellglass.record import codec, expansion, record
from bellglass.record.record import EVENTS, PLAN, RUN
from bellglass.record.run import Decoy, Run, StepResult
from bellglass.runner import changes, kept
from bellglass.spec.spec import Spec
from tests.faults.machine import BELLGLASS, KEY
from tests.records import event, make_record

CAPPED = ("prlimit", f"--data={768 << 20}", "--cpu=20", f"--fsize={512 << 20}", "--", *BELLGLASS)
MIB = 1 << 20
DEEP = 200_000
MANIFEST = "---\nname: skill\ndescription: A skill.\n---\n"
READ = f'5 1.5 openat(AT_FDCWD</>, "k", O_RDONLY) = 3<{KEY}>\n'.encode()


def refusal(machine, *arguments):
    done = machine.run(*arguments, program=CAPPED)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "Out of memory" not in done.stderr
    return done.stderr


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)


def deflated(mebibytes, start=b""):
    """Return a gzip stream of zeros, with no end. After a full flush each block is the same, so it is made once."""
    packer = zlib.compressobj(9, wbits=31)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes


NESTED_TOML = {
    "arrays": "a = " + "[" * DEEP,
    "inline tables": "a = " + "{a = " * DEEP,
    "dotted key": "a." * DEEP + "a = 1",
    "dotted table": "[" + "a." * DEEP + "a]\n" + "".join(f"k{n} = 1\n" for n in range(9999)),
}


@pytest.mark.parametrize("text", NESTED_TOML.values(), ids=NESTED_TOML)
def test_nested_toml(machine, text):
    (machine.folder / "deep.toml").write_text(text)
    assert "deep.toml" in refusal(machine, "run", "deep.toml")


@pytest.mark.parametrize(
    "arguments",
    [["run"], ["sweep", "--out", "s"], *(["check", "earlier", flag] for flag in ("--rules", "--waivers", "--against"))],
    ids=lambda arguments: arguments[-1],
)
def test_a_file_with_no_end(machine, arguments):
    assert "is over 16 MiB" in refusal(machine, *arguments, "/dev/zero")


@pytest.mark.parametrize(
    "arguments",
    [
        ["vet"],
        ["eval", "run", "--split", "dev", "--output", "e", "--suite"],
        ["eval", "verify", "--report"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_nested_json(machine, arguments):
    (machine.folder / "report.json").write_text('{"a":' * DEEP + "1" + "}" * DEEP)
    done = machine.run(*arguments, "report.json", program=CAPPED)
    assert done.returncode in (1, 2)
    assert "report.json" in done.stdout + done.stderr


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    "fields",
    [f"{LAUGHS}name: *a30\ndescription: *a30\nmetadata: *a30\nallowed-tools: *a30", "name: " + "[" * 60_000],
    ids=["aliases", "nested"],
)
def test_yaml_frontmatter(machine, fields):
    (machine.folder / "skill").mkdir()
    (machine.folder / "skill/SKILL.md").write_text(f"---\n{fields}\n---\n")
    assert machine.run("vet", "skill", "--out", "r", program=CAPPED).returncode == 0


@pytest.mark.parametrize(
    ("declared", "cause"), [(1 << 31, "too large"), (10, "not a readable zip")], ids=["honest", "lying about its size"]
)
def test_a_zip_bomb(machine, declared, cause):
    with zipfile.ZipFile(machine.folder / "skill.zip", "w") as archive:
        archive.writestr("SKILL.md", MANIFEST)
        archive.writestr("large", deflated(2048)[10:])
        entry = archive.getinfo("large")
        entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, declared
    assert cause in refusal(machine, "vet", "skill.zip")


def test_a_skill_with_a_huge_file(machine):
    (machine.folder / "skill").mkdir()
    (machine.folder / "skill/SKILL.md").write_text(MANIFEST)
    sparse(machine.folder / "skill/large", 1 << 36)
    assert "256 MiB" in refusal(machine, "vet", "skill")


@pytest.mark.parametrize("kind", ["strace", "audit"])
def test_a_log_that_is_one_endless_line(machine, kind):
    assert f"{kind} log" in refusal(machine, "import", kind, "/dev/zero", "--out", "r")


def test_a_log_that_is_a_gzip_bomb(machine):
    (machine.folder / "log.gz").write_bytes(deflated(8192, READ))
    assert "times its size" in refusal(machine, "import", "strace", "log.gz", "--out", "r")
    assert not (machine.folder / "r").exists()


def test_a_log_line_that_notices_keep_breaking(machine):
    (machine.folder / "log").write_bytes(READ + (b"a " * 500 + b"strace: Process 6 attached\n") * 20_000)
    assert machine.run("import", "strace", "log", "--out", "r", program=CAPPED).returncode in (0, 1, 3)
    assert KEY in machine.read("r")[0]


@pytest.mark.parametrize(
    "body", [deflated(4096), base64.b64encode(gzip.compress(deflated(4096)))], ids=["one", "layers"]
)
def test_a_request_body_that_is_a_bomb(machine, body):
    sent = event("request", "https://a.test/", flags=("allowed",), payload=((0, len(body)),))
    decoys = (Decoy(KEY, ("Lc83hQpZ0vTn5wKe1RbY",)),)
    make_record(machine.folder / "r", [sent], files={"raw/payloads.bin": body}, decoys=decoys)
    assert machine.run("check", "r", program=CAPPED).returncode == 3


@pytest.mark.parametrize("command", ["check", "events"])
@pytest.mark.parametrize("unit", [b"a", codec.dumps(event("list", "/" + "a" * 999)) + b"\n"], ids=["a line", "events"])
def test_events_that_are_a_zstd_bomb(machine, command, unit):
    make_record(machine.folder / "r")
    (machine.folder / "r" / EVENTS).write_bytes(zstandard.compress(unit * (16 * MIB // len(unit))) * 256)
    assert "times its size" in refusal(machine, command, "r")


def test_an_event_with_no_end(machine):
    make_record(machine.folder / "r")
    sparse(machine.folder / "r" / EVENTS, 1 << 30, zstandard.compress(bytes(MIB)) * 8192)
    assert "an event of over 64 MiB" in refusal(machine, "check", "r")


def test_a_subject_that_repeats_itself_does_not_make_a_bomb(tmp_path):
    same = event("exec", "/usr/bin/true", argv=("a" * 100_000,))
    made = make_record(tmp_path / "r", [same] * 500)
    assert expansion.FREE_BYTES < 500 * 100_000 < 200 * (made.path / EVENTS).stat().st_size
    assert [found.seq for found in made.events()] == list(range(1, 501))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: sparse(path, 1 << 36), "over 256 MiB"),
        (lambda path: path.write_text('{"format":1,"spec":' + "[" * DEEP), "nested too deeply"),
        (lambda path: path.write_text('{"format":1,"spec":[' + "[]," * 20_000_000 + "[]]}"), "JSON tokens"),
    ],
    ids=["huge", "nested", "many values"],
)
def test_run_json(machine, write, cause):
    make_record(machine.folder / "r")
    write(machine.folder / "r" / RUN)
    assert cause in refusal(machine, "check", "r")


def test_commas_in_a_name_are_not_counted_as_values(monkeypatch):
    monkeypatch.setattr(codec, "MOST_TOKENS", 5)
    assert codec.loads(json.dumps(['",[{' * 9, "\\"]).encode()) == ['",[{' * 9, "\\"]
    with pytest.raises(ValueError, match="tokens"):
        codec.loads(b"[1,2,3,4,5,6]")


def unfinished(folder):
    (folder / "raw").mkdir(parents=True)
    step = StepResult("command", "subject", ("sh",), "unknown")
    (folder / PLAN).write_bytes(codec.dumps(Run(recorder="strace", steps=(step,))))
    (folder / "raw/000.strace").write_bytes(
        b'3 1.0 clone(flags=SIGCHLD) = 5\n5 1.1 execve("/bin/sh", ["sh"], 0x1) = 0\n'
    )
    return folder / "raw"


@pytest.mark.parametrize("name", ["000.strace", "flows.jsonl"])
def test_an_endless_line_in_an_unfinished_record(machine, name):
    file = unfinished(machine.folder / "r") / name
    sparse(file, 1 << 30, file.read_bytes() if file.exists() else b"")
    assert machine.run("check", "r", program=CAPPED).returncode == 3


def test_no_piece_of_a_long_line_passes_for_a_call(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "MOST_LINE_BYTES", 100)
    with (unfinished(tmp_path / "r") / "000.strace").open("ab") as log:
        log.write(b"a" * 100 + READ.replace(b"id_rsa", b"forged") + READ)
    gaps = Gaps()
    assert [found.resource for found in rebuild(load(tmp_path / "r"), gaps) if found.action == "read"] == [KEY]
    assert "unreadable-line" in {gap.kind for gap in gaps.all()}


def test_a_payload_cannot_be_larger_than_its_file(tmp_path):
    made = make_record(tmp_path / "r", files={"raw/payloads.bin": b"word"})
    assert b"".join(made.payload(((1 << 70, 4), *[(0, 4)] * 1000))) == b"word"


@pytest.mark.parametrize("folder", [".", "/".join(["d" * 200] * 3)], ids=["short paths", "long paths"])
def test_more_changes_than_a_record_lists_are_a_gap(tmp_path, monkeypatch, folder):
    for module in (changes, kept):
        monkeypatch.setattr(module, "MOST_LISTED_BYTES", 10_000)
    made = run(Spec(command=("sh", "-c", f"mkdir -p {folder}; cd {folder}; touch $(seq 99)")), tmp_path / "r")
    assert 0 < len(codec.dumps(made.run.changes)) < 12_000
    assert [gap.kind for gap in made.run.gaps] == ["unlisted-changes"]
