import gzip
import lzma
import os
import struct
import subprocess
import time

import pytest
import zstandard

from bellglass.errors import BellglassError
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.image.build import build_image
from bellglass.sandbox.vm.image.disks import read_only_disk
from bellglass.sandbox.vm.image.kernel import extract_vmlinux, load_order
from bellglass.sandbox.vm.image.packages import parse_archive


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLGLASS_CACHE", str(tmp_path / "cache"))


def test_the_image_has_the_promised_programs_and_nothing_of_the_hosts_apt():
    listing = subprocess.run(["unsquashfs", "-l", build_image().root], capture_output=True, text=True, check=True)
    names = {line.removeprefix("squashfs-root") for line in listing.stdout.splitlines()}
    assert names >= {f"/usr/bin/{name}" for name in ("bash", "cat", "curl", "git", "python3")}
    assert not names & {
        "/etc/apt/sources.list",
        "/etc/apt/apt.conf.d/99mmdebstrap",
        "/etc/hostname",
        "/etc/resolv.conf",
    }


def test_a_package_name_cannot_be_an_option(cli):
    done = cli("image", "build", "--package=--setup-hook=true")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "not the name of a Debian package" in done.stderr


def test_only_the_distributions_own_repositories_are_used():
    listing = (
        "Debian\tbookworm\thttp://mirror.invalid/debian/\tbookworm\tmain\n" * 2
        + "Debian\tbookworm-security\thttp://mirror.invalid/security/\tbookworm-security\tmain\n"
        + "Debian\tsid\thttp://mirror.invalid/debian/\tsid\tmain\n"
        + "Vendor\tbookworm\thttps://vendor.invalid/\tbookworm\tstable\n"
    )
    archive = parse_archive(listing, 'APT::Color "1";\nAcquire::http::Proxy "http://proxy.invalid";\n')
    assert archive.sources == (
        "deb http://mirror.invalid/debian/ bookworm main",
        "deb http://mirror.invalid/security/ bookworm-security main",
    )
    assert (archive.suite, archive.options[0]) == ("bookworm", 'Acquire::http::Proxy "http://proxy.invalid";')
    with pytest.raises(BellglassError, match="apt-get update"):
        parse_archive("", "")


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zstandard.compress])
def test_the_kernel_is_taken_out_of_its_bzimage(pack):
    payload = pack(b"\x7fELF kernel") + (b"" if pack is gzip.compress else b"size")
    image = bytearray(1024 + 16) + payload + b"rest"
    image[0x1F1], image[0x202:0x206], image[0x248:0x250] = 1, b"HdrS", struct.pack("<II", 16, len(payload))
    assert extract_vmlinux(bytes(image)) == b"\x7fELF kernel"


def test_modules_come_after_what_they_need(tmp_path):
    (tmp_path / "net.ko.xz").write_bytes(lzma.compress(b"\0depends=ring-core,built_in\0"))
    (tmp_path / "ring-core.ko").write_bytes(b"\0depends=\0")
    assert list(load_order(tmp_path, ["net", "absent", "ring_core"])) == ["ring_core", "net"]


@pytest.mark.usefixtures("empty_cache")
def test_a_disk_is_made_again_only_when_its_folder_changes(tmp_path):
    (tmp_path / "tool/deep").mkdir(parents=True)
    file = tmp_path / "tool/deep/file"
    file.write_text("one")
    before, first = file.stat(), read_only_disk(tmp_path / "tool", 1000)
    assert read_only_disk(tmp_path / "tool", 1000) == first
    time.sleep(0.02)
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert b"two" in read_only_disk(tmp_path / "tool", 1000).read_bytes()


@pytest.mark.usefixtures("empty_cache")
def test_the_cache_keeps_no_failed_build_and_forgets_old_entries():
    kept = store.folder_of("things")
    with pytest.raises(ZeroDivisionError):
        store.cached(kept / "broken", lambda folder: (folder / "half").touch() or 1 / 0)
    for age, name in enumerate(["new", "older", "oldest"]):
        os.utime(store.cached(kept / name, lambda folder: None), (0, time.time() - age))
    store.forget_unused("things", most=2)
    assert sorted(path.name for path in kept.iterdir() if path.is_dir()) == ["new", "older"]
