"""Protected names on a file system that ignores case. Mounting one needs root, so only the look-up is stood in for."""

import os

import pytest

from bellglass.guard.files.access import Access
from bellglass.guard.files.mounts import Grant, Grants
from bellglass.guard.view import View


@pytest.mark.parametrize("ignoring", [True, False])
def test_other_spellings_are_protected_only_where_they_name_the_same_file(tmp_path, monkeypatch, ignoring):
    work = tmp_path / "work"
    (work / ".git").mkdir(parents=True)
    (work / ".env").touch()
    if ignoring:
        lexists = os.path.lexists
        monkeypatch.setattr(os.path, "lexists", lambda path: lexists(str(path).lower()))
    grants = Grants(write=[Grant(work, work)])
    access = Access(grants, View(work, tmp_path / "home"), [work / ".env"], [work / "p.toml"])
    names = [".GIT/Hooks/pre-commit", ".Git", "claude.md", "CLAUDE.md.", "GIT~1/config", "P.toml", ".ENV", "Notes.txt"]
    assert [name for name in names if access.may_change(f"{work}/{name}")] == (["Notes.txt"] if ignoring else names)
    assert access.may_read(f"{work}/.ENV") is not ignoring
