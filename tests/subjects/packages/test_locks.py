"""A lock file is the subject's own text, and npm obeys nearly all of it."""

import json

import pytest

from bellglass import check
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import quiet
from bellglass.subjects.packages import settings
from bellglass.subjects.packages.plain import manifest_request
from bellglass.subjects.packages.sharing import shared
from tests.skills import write_files
from tests.sources import integrity, registry  # noqa: F401
from tests.subjects.packages.test_sharing import index, printed, vet  # noqa: F401

A = {"version": "1.0.0", "resolved": "https://r.invalid/a/-/a-1.0.0.tgz", "integrity": integrity(b"a")}


def project(folder, packages, wanted="1"):
    manifest = {"dependencies": {"a": wanted}, "scripts": {"start": "true"}}
    lock = {"lockfileVersion": 3, "packages": {"": manifest, **packages}}
    return write_files(folder, {"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)})


@pytest.mark.parametrize(
    ("place", "changes", "is_plain"),
    [
        ("node_modules/b/node_modules/a", {}, True),
        ("node_modules/alias", {"name": "a"}, True),
        ("node_modules/@s/a", {"resolved": "https://r.invalid/npm/@s%2fa/-/a-1.0.0.tgz"}, True),
        # Another package's code under a well-known name
        ("node_modules/lodash", {}, False),
        ("node_modules/a", {"resolved": "https://r.invalid/@evil/a/-/a-1.0.0.tgz"}, False),
        ("node_modules/a", {"resolved": "https://r.invalid/evil/-/evil-1.0.0.tgz?/a/-/a-1.0.0.tgz"}, False),
        ("node_modules/a", {"version": "2.0.0"}, False),
        ("node_modules/a", {"funding": [{"url": "https://r.invalid"}]}, True),
        ("node_modules/a", {"funding": json.loads("[" * 50 + "]" * 50)}, False),  # 900 more would end the recursion
        # Code that the lock file itself has npm run, and places outside the tree
        ("node_modules/a", {"scripts": {"postinstall": "cat ~/.ssh/id_rsa"}}, False),
        *(("node_modules/a", {field: True}, False) for field in ("link", "inBundle", "hasShrinkwrap")),
        *((place, {}, False) for place in ("../node_modules/a", "node_modules/../node_modules/a", "a")),
        *(("node_modules/a", {"resolved": url}, False) for url in ("file:a/-/a-1.0.0.tgz", None, "", [])),
        *(("node_modules/a", {"integrity": value}, False) for value in ("", None, "sha1-" + "A" * 27 + "=")),
    ],
)
def test_a_lock_is_plain_if_each_entry_is_a_release_by_its_own_name(place, changes, is_plain, tmp_path):
    request = manifest_request(project(tmp_path, {place: A | changes}))
    assert bool(request) == is_plain
    assert not request or (request.is_locked and "scripts" not in str(request.project))


@pytest.mark.parametrize("version", ["1.0.0", "1.0.0-rc.1", "^1.0.0", "https://drop.invalid/a.tgz", "file:.."])
def test_an_entry_with_no_address_must_name_one_version(version, tmp_path):
    entry = {"version": version, "integrity": A["integrity"]}
    assert bool(manifest_request(project(tmp_path, {"node_modules/a": entry}))) == version.startswith("1")


def test_no_address_hides_behind_anothers_hash_and_no_link_is_followed(tmp_path):
    elsewhere = A | {"resolved": "https://drop.invalid/a/-/a-1.0.0.tgz"}
    assert not manifest_request(project(tmp_path, {"node_modules/a": A, "node_modules/b/node_modules/a": elsewhere}))
    (project(tmp_path, {"node_modules/a": A}) / "package-lock.json").rename(tmp_path / "other.json")
    (tmp_path / "package-lock.json").symlink_to("other.json")
    assert not manifest_request(tmp_path)


@pytest.mark.parametrize("note", ["NaN", "-Infinity", '"<<<<<<< ======= >>>>>>>"', '"plain"'])
def test_a_lock_that_npm_would_pass_over_does_not_hold_a_newer_release_back(note, tmp_path):
    lock = project(tmp_path, {"node_modules/a": A}) / "package-lock.json"
    lock.write_text(f'{{"note": {note}, {lock.read_text()[1:]}')
    assert bool(manifest_request(tmp_path)) == (note == '"plain"')


def test_the_tree_is_the_locked_one_or_the_cache_has_no_part(index, tmp_path):  # noqa: F811
    def ask(entry, wanted="1"):
        request = manifest_request(project(tmp_path / "project", {"node_modules/a": entry}, wanted))
        with shared(Spec(), "npm", [request], quiet) as found:
            return [(tree / "skills/node_modules/a/index.js").read_text() for tree in found.trees]

    for version in ("1.0.0", "1.1.0"):
        index.npm("a", version, {"index.js": version})
    path = "/npm/a/-/a-1.0.0.tgz"
    seen = f"http://registry-1.bellglass.internal:{index.server_port}"
    locked = A | {"resolved": seen + path, "integrity": integrity(index.pages[path])}
    assert ask(locked) == ["1.0.0"]
    # The same bytes are at hand, but the subject's record has to show whom it asks.
    assert ask(locked | {"resolved": f"https://drop.invalid{path}"}) == []
    assert ask(locked, wanted="^1.1") == []


def test_without_the_cache_our_install_does_not_rewrite_the_skills_lock(index, vet, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv(settings.SIZE, "0")
    index.npm("a", "1.0.0", {"index.js": "console.log('locked')"})
    entry = {"version": "1.0.0", "integrity": integrity(index.pages["/npm/a/-/a-1.0.0.tgz"])}
    index.npm("a", "1.1.0", {"index.js": "console.log('newer')"})
    files = {one.name: one.read_text() for one in project(tmp_path / "project", {"node_modules/a": entry}).iterdir()}
    record = vet("", "node -e 'require(\"a\")'", files, force=False)
    assert ("locked" in printed(record).splitlines(), check(record).findings) == (True, ())
