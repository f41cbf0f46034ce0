import itertools
import textwrap
from functools import partial

import pytest

from bellglass.gateway.authority import Authority
from bellglass.gateway.gateway import Gateway
from bellglass.gateway.upstream import connect as upstream
from bellglass.runner import runner
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.spec.spec import Spec
from tests.gateway.network import Server, Traffic, Web


@pytest.fixture
def lookups():
    """The names that the gateway looked up on the host. All of them are at 127.0.0.1."""
    return []


@pytest.fixture
def run(tmp_path, monkeypatch, lookups):
    """Run shell scripts, or with `python=True` Python programs, each as a step in one sandbox."""
    numbers = itertools.count()

    def resolver(host):
        lookups.append(host)
        return ["127.0.0.1"]

    def run(*scripts, python=False, policy=None, services=(), gateway=(), **spec):
        monkeypatch.setattr(runner, "Gateway", partial(Gateway, resolver=resolver, **dict(gateway)))
        spec = Spec(command=("true",), **spec)
        with Session(spec, tmp_path / f"record-{next(numbers)}", policy=policy, services=services) as running:
            for script in scripts:
                phase, text = script if isinstance(script, tuple) else ("subject", script)
                running.run(Step("test", ("python3" if python else "bash", "-c", textwrap.dedent(text)), phase))
        return Traffic(running.record)

    return run


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start a server. With `name` it speaks TLS, with a certificate that the host trusts unless told otherwise."""
    servers, authority = [], Authority()
    (tmp_path / "host-ca.pem").write_bytes(authority.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "host-ca.pem"))
    monkeypatch.setenv("no_proxy", "*")
    upstream.trust.cache_clear()

    def serve(handler=Web, name=None, issuer=authority):
        certificate = name and tmp_path / f"server-{len(servers)}.pem"
        if name:
            certificate.write_bytes(issuer.issue(name))
        servers.append(Server(handler, certificate))
        return servers[-1]

    yield serve
    upstream.trust.cache_clear()
    for server in servers:
        server.shutdown()
        server.server_close()
