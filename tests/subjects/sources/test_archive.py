import stat
import tarfile
import zipfile

import pytest

from bellglass.errors import BellglassError
from bellglass.subjects.sources import limits
from bellglass.subjects.sources.archive import unpack
from tests.sources import tarball


def archive(tmp_path, files=(), links=()):
    with zipfile.ZipFile(tmp_path / "a.skill", "w", zipfile.ZIP_DEFLATED) as opened:
        for name, target in dict(links).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFLNK | 0o777) << 16
            opened.writestr(entry, target)
        for name, content in dict(files).items():
            opened.writestr(name, content)
    return tmp_path / "a.skill"


def test_windows_separators_and_inner_links_are_kept(tmp_path):
    unpack(archive(tmp_path, {"a\\scripts\\x.sh": "ls"}, {"a/run": "scripts/x.sh"}), tmp_path / "out")
    assert (tmp_path / "out/a/run").read_text() == "ls"


@pytest.mark.parametrize(
    ("files", "links"),
    [
        ({"../x": ""}, {}),
        ({"a/..\\..\\x": ""}, {}),
        ({"/x": ""}, {}),
        ({"C:\\x": ""}, {}),
        ({}, {"up": ".."}),
        ({}, {"up": "..", "up/x": "y"}),
        ({}, {"a": "b/..", "b": "."}),
    ],
)
def test_an_escaping_entry_is_refused(tmp_path, files, links):
    with pytest.raises(BellglassError, match="escapes its folder"):
        unpack(archive(tmp_path, files, links), tmp_path / "out")
    assert not holds(tmp_path, "x")


def holds(folder, name):
    return name in [entry.name for entry in folder.iterdir()]


def test_no_file_is_written_through_a_link(tmp_path):
    with pytest.raises(BellglassError, match="two entries"):
        unpack(archive(tmp_path, {"up/x": ""}, {"up": ".."}), tmp_path / "out")
    assert not holds(tmp_path, "x")


def test_a_bomb_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    with pytest.raises(BellglassError, match="too large"):
        unpack(archive(tmp_path, {"zeros": bytes(2 << 20)}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_truncated_archive_is_refused(tmp_path):
    path = archive(tmp_path, {"SKILL.md": "text"})
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(BellglassError, match="not a readable zip"):
        unpack(path, tmp_path / "out")


def tar(tmp_path, *entries):
    """Each entry is a name, a type and a link's target."""
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as opened:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o4755
            opened.addfile(entry)
    return tmp_path / "a.tgz"


def test_a_tar_keeps_its_inner_links_and_no_special_bit(tmp_path):
    entries = ("./a/x", tarfile.REGTYPE, ""), ("hard", tarfile.LNKTYPE, "./a/x"), ("soft", tarfile.SYMTYPE, "a/x")
    unpack(tar(tmp_path, *entries), tmp_path / "out")
    assert {stat.S_IMODE((tmp_path / "out" / name).stat().st_mode) for name in ("a/x", "hard", "soft")} == {0o755}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (("../x", tarfile.REGTYPE, ""), "escapes"),
        (("x", tarfile.SYMTYPE, "/etc"), "escapes"),
        (("x", tarfile.LNKTYPE, "/etc/hostname"), "escapes"),
        (("x", tarfile.FIFOTYPE, ""), "a device or a pipe"),
        (("x" * (2 << 20), tarfile.REGTYPE, ""), "too large"),
    ],
    ids=["path", "link", "hard-link", "pipe", "long-header"],
)
def test_a_hostile_tar_is_refused(tmp_path, monkeypatch, entry, cause):
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    with pytest.raises(BellglassError, match=cause):
        unpack(tar(tmp_path, entry), tmp_path / "out")


def test_entries_after_a_tars_end_mark_are_unpacked_too(tmp_path):
    (tmp_path / "a.tar").write_bytes(tarball({"a": ""}, "w") + tarball({"b": ""}, "w"))
    unpack(tmp_path / "a.tar", tmp_path / "out")
    assert holds(tmp_path / "out", "b")
