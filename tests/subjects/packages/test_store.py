import os
from contextlib import closing

import pytest

from bellglass.errors import BellglassError
from bellglass.setup import doctor
from bellglass.subjects.packages import settings
from bellglass.subjects.packages.plan import Plan
from bellglass.subjects.packages.store import InUse, Store
from tests.skills import write_files


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLGLASS_CACHE", str(tmp_path))
    monkeypatch.delenv(settings.SIZE)
    with closing(Store()) as opened:
        yield opened


def add(store, key):
    store.add(key, write_files(store.folder / os.urandom(4).hex(), {"a/b.py": "whole", "c": "x" * 1_000_000}))


@pytest.mark.parametrize(
    "damage",
    [
        lambda tree: (tree / "a/b.py").write_text(""),
        lambda tree: (tree / "a/b.py").write_text("other") and os.utime(tree / "a/b.py", (1, 1)),
        lambda tree: (tree / "a/b.py").unlink(),
        lambda tree: (tree / "a/planted.pth").touch(),
        lambda tree: (tree / "a").chmod(0o500),
        lambda tree: (tree.parent / "entry.json").write_text("{"),
    ],
)
def test_damage_is_noticed_and_mended_but_not_under_a_run_that_holds_the_entry(store, damage):
    add(store, "key")
    damage(store.tree("key"))
    with closing(Store()) as other:
        assert not other.hold("key")
        with pytest.raises(InUse):
            add(other, "key")
        store.release()
        add(other, "key")
    assert store.hold("key")
    assert (store.tree("key") / "a/b.py").read_text() == "whole"


def test_the_least_recently_used_entry_that_no_run_holds_goes_first(store):
    for age, key in enumerate(["new", "old", "held"]):
        add(store, key)
        os.utime(store.tree(key).parent, (100 - age,) * 2)
    store.release()
    assert store.hold("held")
    os.utime(store.tree("held").parent, (1, 1))
    store.trim(2_500_000)
    assert list(store.sizes()) == ["held", "new"]
    store.trim(0)
    assert list(store.sizes()) == ["held"]


def test_a_plan_that_is_old_or_altered_is_none(store):
    store.keep_plan("key", Plan(entries=("a",)))
    assert (store.plan("key", 60), store.plan("key", 0)) == (Plan(entries=("a",)), None)
    file = store.folder / "plans/key"
    file.write_bytes(file.read_bytes().replace(b'"a"', b'"b"'))
    assert store.plan("key", 60) is None


def test_doctor_gives_the_size_and_the_way_to_clear_it(store):
    add(store, "key")
    said = doctor._package_cache()
    assert said.startswith("1 of 10,000 MB")
    assert said.endswith(f"rm -r {store.folder}")
    assert store.folder.stat().st_mode & 0o77 == 0


@pytest.mark.parametrize("value", ["10G", "-1", "nan", "inf"])
def test_a_size_that_is_no_number_is_refused(value, monkeypatch):
    monkeypatch.setenv(settings.SIZE, value)
    with pytest.raises(BellglassError, match=f"BELLGLASS_PACKAGES_MB is '{value}'"):
        settings.most_bytes()
