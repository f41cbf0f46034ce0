"""Python releases that have only source: real sandboxes, with uv and pip, and a registry on loopback."""

import pytest

from bellglass import check
from bellglass.spec.spec import Limits, Spec
from bellglass.sweep.freshness import outdated
from tests.sources import registry, tarball  # noqa: F401
from tests.subjects.packages.test_sharing import ask, index, installs, printed, vet  # noqa: F401

PROJECT = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
BACKEND = """import zipfile
def build_wheel(folder, *_):
    with zipfile.ZipFile(f"{folder}/%(stem)s-py3-none-any.whl", "w") as wheel:
        for path, text in %(files)r.items():
            wheel.writestr(path, text)
    return "%(stem)s-py3-none-any.whl"
"""


@pytest.fixture
def source(index):  # noqa: F811
    def add(name, version, about="", mark=""):
        stem = f"{name}-{version}"
        files = {
            f"{name}.py": f"print('{stem}')",
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{about}\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{stem}.dist-info/RECORD": "",
        }
        backend = BACKEND % {"stem": stem, "files": files}
        archive = tarball({f"{stem}/pyproject.toml": PROJECT, f"{stem}/backend.py": backend})
        index.python_file(name, f"{stem}.tar.gz", archive, mark)

    return add


def pip_runs(record):
    return [(step.command[-1], step.exit_code) for step in record.run.steps if "pip" in step.command]


def test_a_source_release_is_built_once_at_the_version_that_the_rest_needs(index, source, vet):  # noqa: F811
    index.wheel("outer", "1.0", {"outer.py": "import built"}, requires=["built<2"])
    index.wheel("inner", "1.0", {"inner.py": "print('inner')"})
    source("built", "1.0", "Requires-Dist: inner")
    source("built", "2.0")
    record = vet("pip install outer==1.0\npip install built", "python3 -c 'import outer, inner'")
    assert {"built-1.0", "inner"} <= set(printed(record).splitlines())
    assert (pip_runs(record), check(record).verdict) == ([("built", 0)], "clean")
    assert list(installs(record).values()) == ["exercised", "exercised"]
    assert outdated(None, Spec(), record, ran_here=False) == "it installed built, whose version is not pinned"


def test_pip_chooses_again_if_a_build_needs_other_releases_than_the_caches(index, source, vet):  # noqa: F811
    for version in ("1.0", "2.0"):
        index.wheel("inner", version, {"inner.py": f"print('inner-{version}')"})
    source("built", "1.0", "Requires-Dist: inner<2")
    record = vet("pip install built inner", "python3 -c 'import built, inner'")
    assert {"built-1.0", "inner-1.0"} <= set(printed(record).splitlines())
    assert (pip_runs(record), check(record).verdict) == ([("built", 1), ("inner", 0)], "clean")
    assert installs(record) == {"pip install built inner": "exercised"}


def test_an_extra_of_a_source_release_is_left_to_pip_and_a_large_one_is_not_downloaded(index, source):  # noqa: F811
    source("built", "1.0")
    source("large", "1.0", mark='data-size="2000000"')
    index.wheel("outer", "1.0", {"outer.py": ""}, requires=["built[more]"])
    answers = ask("built", "outer", "large", spec=Spec(limits=Limits(disk_mb=5))).plan.answers
    expected = [("partial", {"built": "1.0"}), ("partial", {}), ("too-large", {})]
    assert [(one.status, one.sources) for one in answers] == expected
    assert not any(path.endswith(".tar.gz") for path in index.asked)
