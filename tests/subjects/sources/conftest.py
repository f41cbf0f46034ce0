from tests.sources import github, registry  # noqa: F401
