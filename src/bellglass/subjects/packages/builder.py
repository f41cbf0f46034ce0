"""The sandbox in which the cache's entries are made. It holds nothing of any subject."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bellglass.capture.gaps import Gaps
from bellglass.errors import BellglassError
from bellglass.gateway.gateway import Gateway
from bellglass.gateway.package_proxy.registries import Registry
from bellglass.gateway.package_proxy.routes import Place, RegistryMap
from bellglass.hosts import Server
from bellglass.images.tool_sandbox import JOB, ToolSandbox, last_lines
from bellglass.runner import environment
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.protocol import Blueprint, Launch, Mount, Node, Sandbox
from bellglass.scratch import scratch_folder
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec
from bellglass.subjects.packages.downloads import Downloads

_SECONDS = 900.0
_DISKS = 3
"""Bytecode and the managers' own copies lie beside what the subject's sandbox would have had to hold."""
_WHEEL = re.compile(r"[^?]*\.whl(?:\.metadata)?(?:\?.*)?")


class Ran(NamedTuple):
    ok: bool
    stdout: bytes
    stderr: str

    def check(self) -> bytes:
        if not self.ok:
            raise BellglassError(f"an install failed: {last_lines(self.stderr)}", "")
        return self.stdout


class _NoSources(RegistryMap):
    """Serves no Python source archive, so that none can be built.

    The managers' own switches for that would not do: with them, they take an older release that has a wheel, and the
    release that users get would never be seen.
    """

    def __init__(self, registries: Sequence[Registry]) -> None:
        super().__init__(registries)
        self._wheels: set[str] = set()
        """The targets to which a request for a wheel was redirected."""

    def find(self, seen: Server, target: str) -> Place | None:
        place = super().find(seen, target)
        return place if place and (place.index or place.registry.client == "npm" or self._is_wheel(place)) else None

    def learn(self, source: Place, link: str) -> str:
        known = super().learn(source, link)
        if self._is_wheel(source):
            self._wheels.add(re.sub(r"^\w+://[^/]*|#.*", "", link))
        return known

    def _is_wheel(self, place: Place) -> bool:
        return place.target in self._wheels or bool(_WHEEL.fullmatch(place.target))


class Builder:
    def __init__(
        self, sandbox: Sandbox, gateway: Gateway, files: ToolSandbox, env: dict[str, str], refused: list[str]
    ) -> None:
        self._sandbox, self._gateway, self._env = sandbox, gateway, env
        self.files = files
        """What the sandbox sees at `JOB`."""
        self.refused = refused
        """What its programs asked the gateway for in vain."""

    def new_folder(self) -> tuple[Path, str]:
        """Return its paths here and in the sandbox. No archive that is unpacked beside it can guess them."""
        name = os.urandom(12).hex()
        inside = self.files.make_folder(name)
        return self.files.folder / name, inside

    def run(self, *argv: str, downloads: Downloads | None = None, until_refused: bool = False) -> Ran:
        def stop() -> bool:
            is_refused = until_refused and bool(self.refused)
            return is_refused or self.files.full() or bool(downloads and downloads.too_large())

        stdout, stderr = bytearray(), bytearray()
        sink = downloads.see if downloads else stdout.extend
        launch = Launch(argv, self._env, "/", _SECONDS, sink, stderr.extend, stop=stop)
        self._gateway.enter(0, "install")
        try:
            ended = self._sandbox.run(launch)
        finally:
            self._gateway.leave()
        if self.files.overflow:
            raise BellglassError("the packages do not fit the disk", "")
        return Ran(ended.ending == "exited" and ended.code == 0, bytes(stdout), stderr.decode(errors="replace"))

    def must(self, *argv: str) -> bytes:
        return self.run(*argv).check()


@contextmanager
def open_builder(parent: Path, spec: Spec, registries: Sequence[Registry], *mounts: Mount) -> Iterator[Builder]:
    with scratch_folder(parent) as scratch:
        (scratch / "job").mkdir()
        files = ToolSandbox(scratch / "job", _DISKS * spec.limits.disk_mb << 20)
        blueprint = Blueprint(scratch, Gaps(), recorder="none", mounts=(files.mount, *mounts))
        with closing(open_sandbox("namespace", blueprint)) as sandbox:
            policy, routes = Policy(refuse_others=True), _NoSources(registries)
            refused: list[str] = []
            gateway = Gateway(
                sandbox.listeners,
                policy,
                scratch,
                Gaps(),
                keep_content=False,
                on_denied=lambda _, resource: refused.append(resource),
                registries=routes,
            )
            with closing(gateway):
                gateway.start()
                settings, written = gateway.install_settings()
                sandbox.put(environment.support_files(gateway.ca_pem))
                sandbox.put(Node(path, content=content) for path, content in written.items())
                env = environment.subject_env(Spec(), {}, {}) | settings | {"TMPDIR": f"{JOB}/tmp", "UV_NO_WRAP": "1"}
                yield Builder(sandbox, gateway, files, env, refused)
