import pytest

from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.spec.spec import Spec
from bellglass.subjects.spares.copying import first_copy
from bellglass.subjects.stage import Stage

PACKAGES = "/tmp/node_modules"
# An access list is the one attribute that a tmpfs takes on every kernel.
ACL = "02000000" + "01000700ffffffff" + "04000500ffffffff" + "20000500ffffffff"
ANNOTATE = f"""python3 -c 'import os; os.setxattr("/dev/shm", "system.posix_acl_default", bytes.fromhex("{ACL}"))'"""


@pytest.mark.parametrize(
    ("line", "gaps"),
    [
        ("cat a/index.js", []),
        ("mkdir .cache planted; touch .cache/x planted/index.js", []),
        ("echo 2 > a/index.js", ["not-restored"]),
        ("touch a/planted.js", ["not-restored"]),
    ],
)
def test_a_change_to_installed_packages_is_undone_or_is_a_gap(tmp_path, line, gaps):
    with Session(Spec(), tmp_path / "record") as session:
        session.put([Node(f"{PACKAGES}/a/index.js", content=b"1")])
        stage = Stage(session, [PACKAGES])
        session.run(Step("change", ("sh", "-c", line), cwd=PACKAGES))
        stage.refresh()
        assert not stage.has(f"{PACKAGES}/planted")
        stage.check_packages()
    assert [gap.kind for gap in session.record.run.gaps] == gaps


@pytest.mark.parametrize(
    ("line", "fresh", "untouched", "can_be_copied"),
    [
        ("cat a/index.js", True, True, True),
        ("touch /dev/shm/marker", False, False, True),
        ("touch a/compiled.nbc", True, False, True),
        ("touch a/planted.js", True, False, False),
        ("touch /tmp/gone a/gone; rm /tmp/gone a/gone", True, True, True),
        ("mkdir a/marker", True, False, True),
        ("touch -d @1234 /workspace", True, False, True),
        (f"{ANNOTATE}; rm $(mktemp -p /dev/shm)", True, False, False),
    ],
)
def test_what_counts_as_a_trace(tmp_path, line, fresh, untouched, can_be_copied):
    with Session(Spec(), tmp_path / "record") as session:
        session.put([Node(f"{PACKAGES}/a/index.js", content=b"1")])
        stage = Stage(session, [PACKAGES])
        session.run(Step("change", ("sh", "-c", line), cwd=PACKAGES))
        assert (stage.is_fresh(), stage.is_untouched()) == (fresh, untouched)
        copied = {node.path: node.content for node in first_copy(stage) or ()}
        assert copied.get(f"{PACKAGES}/a/index.js") == (b"1" if can_be_copied else None)
        assert not any(path.endswith(("marker", ".nbc")) for path in copied)
        stage.refresh()
        assert session.output(session.run(Step("look", ("ls", "-A", "/dev/shm")))) == ""


def test_a_time_that_was_set_on_a_folder_outlasts_a_reset(tmp_path):
    with Session(Spec(), tmp_path / "record") as session:
        stage = Stage(session)
        stage.provide([Node("/workspace/input.txt")])
        session.run(Step("change", ("touch", "-d", "@1234", "/tmp")))
        stage.clear()
        assert not stage.is_untouched()


def test_a_copy_has_a_cache_as_it_is_now_and_no_hard_link(tmp_path):
    with Session(Spec(), tmp_path / "record") as session:
        session.put([Node(f"{PACKAGES}/.cache/index", content=b"1"), Node("/tmp/one")])
        stage = Stage(session, [PACKAGES])
        session.run(Step("change", ("sh", "-c", f"echo 2 > {PACKAGES}/.cache/index; ln /tmp/one /tmp/two")))
        assert [node.content for node in first_copy(stage) if node.path.endswith("/index")] == [b"2\n"]
        assert first_copy(Stage(session, [PACKAGES])) is None


def test_a_sample_that_an_overlaid_step_changes_is_no_gap(tmp_path):
    with Session(Spec(), tmp_path / "record") as session:
        stage = Stage(session)
        stage.provide([Node("/workspace/input.txt", content=b"sample")])
        with stage.overlaid([Node("/tmp/own/code")], "/tmp/own", unwatched="/tmp/own/state"):
            session.run(Step("change", ("sh", "-c", "echo more >> input.txt")))
        assert not stage.has("/tmp/own")
    assert session.record.run.gaps == ()


def test_a_walk_between_steps_shows_what_was_put_and_removed_since_the_last_one(tmp_path):
    with Session(Spec(), tmp_path / "record") as session:
        sandbox = session.sandbox

        def listed():
            return {node.path.removeprefix("/workspace/"): node for node in sandbox.walk("/workspace")}

        session.run(Step("make", ("sh", "-c", "mkdir a b c; touch a/gone b/kept; ln -s a link; ln b/kept c/twin")))
        first = listed()
        sandbox.put([Node("/workspace/link/deep/new")])
        assert listed().keys() - first.keys() == {"a/deep", "a/deep/new"}
        sandbox.remove("/workspace/link/gone")
        sandbox.remove("/workspace/c/twin")
        assert first.keys() - listed().keys() == {"a/gone", "c/twin"}
        assert listed()["b/kept"] == next(sandbox.walk("/workspace/b/kept"))
        sandbox.put([Node("/workspace/link/deep", "dir", 0o700)])
        assert listed()["a/deep"].mode == 0o700
        session.run(Step("change", ("sh", "-c", "echo 1 > a/deep/new")))
        assert listed()["a/deep/new"].size == 2
