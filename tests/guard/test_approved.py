"""`guard --approved` starts the approved version of a package, and no other."""

from pathlib import Path

import pytest

from bellglass.analysis.approval.approvals import Approvals
from bellglass.errors import BellglassError
from bellglass.guard.approved import hold
from bellglass.spec.lock import Approval
from tests.subjects.test_origin import server


def held(folder, vetted, command):
    origin = server(folder, *vetted.split())
    names = {name: getattr(origin, name) for name in ("source", "kind", "name", "runs", "program", "release")}
    approvals = Approvals(Path("bellglass.lock"), [Approval(reason="Read.", **names)])
    return " ".join(hold(approvals, command.split(), {}, print).command)


@pytest.mark.parametrize(
    ("vetted", "command", "started"),
    [
        ("npx -y @a/b@1.2.3", "npx @a/b@1.2.3 /data", "npx @a/b@1.2.3 /data"),
        ("npx -y @a/b@1.2.3", "npx -y @a/b@latest /data", "npx -y @a/b@1.2.3 /data"),
        ("uvx a-b@1.2", "uvx a-b", "uvx a-b==1.2"),
        ("uvx --from a-b==1.2 serve", "uvx --from a-b serve", "uvx --from a-b==1.2 serve"),
    ],
)
def test_an_open_version_becomes_the_approved_one(tmp_path, vetted, command, started):
    assert held(tmp_path, vetted, command) == started


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("npx pkg@1.2.4", "npm:pkg 1.2.4 was not started: bellglass.lock approves 1.2.3"),
        ("npx other@1.2.3", "no such server"),
        ("uvx pkg@1.2.3", "no such server"),
        ("npx --registry https://r.invalid pkg@1.2.3", "another way to start it"),
        ("npx -p pkg@1.2.3 -p other pkg", "cannot be held"),
        ("npx pkg@npm:other@1.2.3", "cannot be held"),
        ("docker run pkg", "cannot be held"),
    ],
)
def test_any_other_is_refused(tmp_path, command, cause):
    with pytest.raises(BellglassError, match=cause):
        held(tmp_path, "npx pkg@1.2.3", command)
