from tests.loopback import no_real_keys, serve  # noqa: F401
