import subprocess

import pytest

from tests.mcp_servers import guarded, make_repository


class Guard:
    """Runs a shell script under a profile, with a home folder and a workspace of the test's own."""

    def __init__(self, folder):
        self.home, self.work, self.profile = folder / "home", folder / "work", folder / "p.toml"
        (self.home / ".ssh").mkdir(parents=True)
        (self.home / ".ssh/id_rsa").write_text("PRIVATE")
        make_repository(self.work)
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin", "TOKEN": "hunter2x", "OTHER": "unnamed"}

    def command(self, grants, script, *options):
        self.profile.write_text(f"format = 1\nworkspace = 'work'\n{grants}")
        return guarded(self.profile, "bash", "-c", script, options=options)

    def __call__(self, grants, script, *options, **more):
        settings = {"text": True, "input": ""} | more
        command = self.command(grants, script, *options)
        return subprocess.run(command, capture_output=True, env=self.env, check=False, **settings)

    def start(self, grants, script):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(self.command(grants, script), env=self.env, text=True, **pipes)


@pytest.fixture
def guard(tmp_path):
    return Guard(tmp_path)
