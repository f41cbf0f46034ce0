import shlex

import pytest

from bellglass.subjects.mcp.install import find_install


@pytest.mark.parametrize(
    ("command", "install"),
    [
        ("/usr/bin/npx -y @a/b@1 --port 1", "/usr/bin/npx -y --package @a/b@1 -- true"),
        ("npx -p pkg bin x", "npx -p pkg -- true"),
        ("npm exec -- pkg", "npm exec --package pkg -- true"),
        ("uvx --with extra pkg@1 --from x", "uvx --with extra --from pkg@1 python -c ''"),
        ("uv tool run --from=pkg bin", "uv tool run --from=pkg python -c ''"),
    ],
)
def test_the_install_leaves_out_the_server_and_its_arguments(command, install):
    assert shlex.join(find_install(command.split()).argv) == install


@pytest.mark.parametrize("command", ["node npx", "npx", "npx --package", "uv run x.py"])
def test_other_commands_install_nothing(command):
    assert find_install(command.split()) is None


@pytest.mark.parametrize(
    ("command", "package", "at"),
    [
        ("npx -y @a/b@1 --package other", "@a/b@1", 2),
        ("uvx --from pkg==1 script", "pkg==1", 3),
        ("uvx --with extra --from=pkg==1 script", "pkg==1", 4),
        ("uvx -p 3.12 pkg", "pkg", 3),
        ("npx --package pkg -p other -- bin", "pkg", 6),
        ("npx -p pkg pkg", "pkg", 3),
    ],
)
def test_the_package_is_told_from_its_program(command, package, at):
    install = find_install(command.split())
    assert (install.package, install.program, install.program_at) == (package, command.split()[at], at)
