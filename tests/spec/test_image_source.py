import pytest

from bellglass.errors import BellglassError
from bellglass.spec.image_source import Source, anchor, classify, registry_host, remote


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name in ("root/bin/sh", "root/Dockerfile", "app/Dockerfile", "layout/oci-layout", "a.tar", "ci.Dockerfile"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("value", "kind", "name", "tag"),
    [
        ("root", "folder", "root", ""),
        ("app", "dockerfile", "app/Dockerfile", ""),
        ("ci.Dockerfile", "dockerfile", "ci.Dockerfile", ""),
        ("layout", "layout", "layout", ""),
        ("oci:layout:v2", "layout", "layout", "v2"),
        ("docker-archive:a.tar", "archive", "a.tar", ""),
    ],
)
def test_what_is_on_disk_is_told_by_its_content(tmp_path, value, kind, name, tag):
    assert classify(value) == Source(kind, str(tmp_path / name), tag)
    assert classify(anchor(value, tmp_path)) == Source(kind, str(tmp_path / name), tag)


def test_other_names_are_references(tmp_path):
    assert classify("ubuntu:24.04") == Source("registry", "ubuntu:24.04")
    assert classify("docker://root") == Source("registry", "root")
    assert classify("mmdebstrap:git,g++") == Source("bootstrap", "git,g++")
    assert anchor("ubuntu:24.04", tmp_path) == "ubuntu:24.04"
    assert [registry_host(name) for name in ("a/b", "r.invalid:5000/b", "b:1.0")] == ["", "r.invalid", ""]


@pytest.mark.parametrize("value", ["./gone", "/gone", "gone.tar.gz", "gone/", "oci:gone"])
def test_a_mistyped_path_is_not_sent_to_a_registry(value):
    with pytest.raises(BellglassError, match="does not exist"):
        classify(value)


@pytest.mark.parametrize("value", ["/etc", "../root", "oci:/etc", "--debug", "mmdebstrap:--help", "Two Words", ""])
def test_a_dockerfile_cannot_name_a_path_or_an_option(value):
    with pytest.raises(BellglassError, match="not a valid image reference"):
        remote(value)
