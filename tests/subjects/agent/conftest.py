import pytest

from tests.loopback import no_real_keys  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _only_pinned_agents(pinned_agents):
    """Every test here looks for an agent's CLI."""
