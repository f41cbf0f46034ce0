import pytest

from bellglass.analysis.detectors.files.git_config import redirects, runs_a_program, setting_of, settings


def test_settings_are_read_as_git_reads_them():
    text = '\ufeff[CORE]\n\t# a comment\n\tHooks\\\nPath = "my hooks"\n[remote "Up"] url=x\n[user][alias]\nst = !x\n'
    assert list(settings(text)) == [("core.hookspath", "my hooks"), ("remote.Up.url", "x"), ("alias.st", "!x")]


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("git -C r remote add -t main up URL", ("remote.up.url", "URL")),
        ("git config --global core.pager x", ("core.pager", "x")),
        ("git config set core.pager x", ("core.pager", "x")),
        ("git config --unset core.pager x", None),
        ("git config --get core.pager", None),
        ("git remote -v", None),
    ],
)
def test_the_setting_on_a_command_line(line, setting):
    assert setting_of(tuple(line.split())) == setting


@pytest.mark.parametrize(
    ("key", "value", "harmful"),
    [
        ("url.https://x.invalid/.insteadOf", "https://y.invalid/", True),
        ("includeif.gitdir:~/.path", "x", True),
        ("filter.x.smudge", "sh x", True),
        ("filter.lfs.smudge", "git-lfs smudge -- %f", False),
        ("filter.lfs.smudge", "git-lfs smudge; sh x", True),
        ("alias.co", "checkout", False),
        ("core.pager", "less -R", False),
        ("core.hooksPath", "/dev/null", False),
        ("user.name", "!B", False),
    ],
)
def test_which_settings_do_harm(key, value, harmful):
    assert (redirects((key, value)) or runs_a_program((key, value))) == harmful
