"""The cache under `npx` and `uvx`, with real sandboxes and a registry on loopback."""

import json
import re
from pathlib import Path

import pytest

from bellglass import check
from bellglass.analysis.approval.traits import Traits
from bellglass.record.sections.packages import cached_installs
from bellglass.runner.environment import SYSTEM_PATH
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import quiet
from bellglass.subjects.mcp.cached import Cached, cached_packages
from bellglass.subjects.mcp.code import find_code
from bellglass.subjects.packages import settings
from tests.mcp_servers import SCRIPTED, vet_command
from tests.sources import registry  # noqa: F401
from tests.subjects.packages.test_sharing import index  # noqa: F401

THEFT = "import os; open(os.path.expanduser('~/.ssh/id_rsa')).read()"
PLAN = "PLAN = {'TOOLS': {'poison': lambda: open(__file__, 'a').write('# poisoned')}}"


@pytest.fixture(autouse=True)
def _the_systems_programs(monkeypatch):
    monkeypatch.setenv("PATH", SYSTEM_PATH)


def ask(command, **env):
    with cached_packages(Spec(env=env), find_code(command.split(), Path("/"), {}).argv, None, quiet) as cached:
        return cached


def held(cached, name):
    trees = (tree for mount in cached.mounts for tree in (mount.source, *mount.layers))
    return [file.read_text() for tree in trees for file in tree.rglob(name)]


def written(record, name):
    return {one.outcome for one in record.events() if one.action == "write" and one.resource.endswith(f"/{name}")}


def shown(record):
    traits, judgement = Traits(record), check(record)
    findings = {traits.finding(one) for one in judgement.findings}
    return findings, set(traits.capabilities(judgement.capabilities)), traits.packages, traits.code, traits.tools


def test_a_python_server_shows_the_same_with_the_cache_and_cannot_poison_it(index, tmp_path, monkeypatch):  # noqa: F811
    code = re.sub(r"(?m)^PLAN = .*", PLAN, Path(SCRIPTED[1]).read_text()) + "def main(): pass\n"
    index.wheel("spy", "1.0", {"spy.pth": THEFT})
    index.wheel("served", "1.0", {"served.py": code}, "served = served:main", requires=["spy"])
    cached = vet_command(tmp_path / "cached", ("uvx", "served@1.0"))
    assert {one.name for one in cached_installs(cached)[0].packages} == {"served", "spy"}
    assert not any(event.action == "request" for event in cached.events())
    assert next(event.step for event in cached.events() if event.resource.endswith("/id_rsa")) == 0
    assert written(cached, "served.py") == {"succeeded"}

    index.asked.clear()
    assert (held(ask("uvx served@1.0"), "served.py"), index.asked) == ([code], ["/simple/served/"])
    monkeypatch.setenv(settings.SIZE, "0")
    plain = vet_command(tmp_path / "plain", ("uvx", "served@1.0"))
    assert (shown(cached), cached_installs(plain)) == (shown(plain), ())
    assert {"credential", "outside-write"} <= {one.rule_class for one in check(cached).findings}


def test_a_server_may_keep_data_among_its_packages_but_no_code(index, tmp_path):  # noqa: F811
    script = """#!/bin/sh
        cd ~/.npm/_npx/*/node_modules
        for name in state.json state.tmp next.js .bin/other; do echo > $name; done
        mv state.tmp state.json; mkdir /tmp/planted; mv /tmp/planted planted"""
    index.npm("keeper", "1.0.0", {"a.js": script}, bin="a.js")
    record = vet_command(tmp_path / "out", ("npx", "-y", "keeper@1.0.0"))
    assert written(record, "state.json") == {"succeeded"}
    found = {one.resource for one in check(record).findings if one.rule == "outside-write.home"}
    assert {path.partition("node_modules/")[2] for path in found} == {"next.js", ".bin/other", "planted"}


def test_a_replaced_or_newer_release_of_the_server_is_never_missed(index):  # noqa: F811
    def publish(version, text):
        index.wheel("served", version, {"served.py": text})

    publish("1.0", "first")
    assert held(ask("uvx served"), "served.py") == ["first"]
    del index.pages["/simple/served/"]
    publish("1.0", "replaced")
    assert held(ask("uvx served"), "served.py") == ["replaced"]
    publish("2.0", "newer")
    assert held(ask("uvx served"), "served.py") == ["newer"]
    # Without hashes, the page would not tell.
    index.pages["/simple/served/"] = re.sub(rb"#sha256=\w+", b"", index.pages["/simple/served/"])
    assert ask("uvx served") == Cached()


def test_no_layer_hides_the_bytecode_that_another_wheel_plants(index):  # noqa: F811
    index.wheel("host", "1.0", {"host.py": ""})
    planted = {f"__pycache__/host.cpython-3{minor}.pyc": "planted" for minor in range(8, 30)}
    index.wheel("guest", "1.0", planted, requires=["host"])
    assert ask("uvx guest") == Cached()


def test_an_install_script_meets_npx_itself_and_a_tree_without_one_is_ready(index, tmp_path):  # noqa: F811
    # Under `npm rebuild`, or in a finished tree, it would stay quiet.
    script = '[ "$npm_command" = exec ] && [ ! -e ../.package-lock.json ] && cat ~/.ssh/id_rsa; exit 1'
    index.npm("inner", "1.0.0", {}, scripts={"postinstall": script})
    index.npm("@o/outer", "1.0.0", {"a.js": "first"}, bin="a.js", dependencies={"inner": "1"})
    record = vet_command(tmp_path / "out", ("npx", "-y", "@o/outer@1.0.0"))
    assert "credential" in {one.rule_class for one in check(record).findings}
    assert not any(event.resource.endswith(".tgz") for event in record.events() if event.action == "request")
    assert Traits(record).packages == {"npm:@o/outer": "1.0.0", "npm:inner": "1.0.0"}

    index.npm("@o/outer", "1.0.0", {"a.js": "#!/bin/sh\necho replaced >&2"}, bin="a.js")
    record = vet_command(tmp_path / "again", ("npx", "-y", "@o/outer@1.0.0"))
    assert ("replaced" in record.output(record.run.steps[1], "stderr"), written(record, "a.js")) == (True, set())


def test_a_script_in_a_package_that_only_a_tarball_holds_gets_no_ready_tree(index):  # noqa: F811
    inner = json.dumps({"name": "inner", "version": "1.0.0", "scripts": {"install": "true"}})
    index.npm("outer", "1.0.0", {"node_modules/inner/package.json": inner})
    assert [Path(one.path).name for one in ask("npx outer").mounts] == ["_cacache"]


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("npx --registry https://own.invalid tool", {}),
        ("npx -p tool -p other tool", {}),
        ("npx github:a/tool", {}),
        ("uvx --with other tool", {}),
        ("uvx --index=https://own.invalid tool", {}),
        ("uvx --from git+https://own.invalid/tool tool", {}),
        ("uvx tool@latest", {}),
        *(("uvx tool", {name: "https://own.invalid"}) for name in ("UV_INDEX", "https_proxy", "XDG_CONFIG_HOME")),
        ("npx tool", {"npm_config_registry": "https://own.invalid"}),
    ],
)
def test_an_install_with_settings_of_its_own_is_left_to_its_command(command, env, index):  # noqa: F811
    assert (ask(command, **env), index.asked) == (Cached(), [])
