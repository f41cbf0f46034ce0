import os
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"
# No test fills the user's package cache. One that has a cache of its own turns it on again.
os.environ["BELLGLASS_PACKAGES_MB"] = "0"


@pytest.fixture
def cli(tmp_path):
    """Run the real command line in a temporary folder."""

    def run(*args, timeout=300, **options):
        options.setdefault("cwd", tmp_path)
        command = [sys.executable, "-m", "bellglass", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)

    return run


@pytest.fixture(scope="session")
def shared_data():
    """Public test files, which are kept beside the repository and not in it."""
    if not SHARED.is_dir():
        pytest.skip("the public test files are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def pinned_agents():
    """Never fall back to a CLI on PATH, which is somebody's own."""
    from bellglass.agents.registry import PRESETS

    missing = [name for name in PRESETS if not Path(sys.prefix, "agents/node_modules/.bin", name).exists()]
    assert not missing, f"`make test` installs {missing}"
