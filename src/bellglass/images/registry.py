"""Images from a registry, through skopeo on the host, with the host's own mirrors, logins and trust settings."""

import hashlib
import subprocess
from collections.abc import Callable
from pathlib import Path

from bellglass import hosts
from bellglass.cache import cache_folder
from bellglass.errors import BellglassError
from bellglass.gateway.gateway import system_resolver
from bellglass.images import store, tree
from bellglass.images.store import Image, Settings
from bellglass.images.tool_sandbox import TIMEOUT, last_lines, open_tools, require
from bellglass.images.unpack import room_for, unpack_oci
from bellglass.record.store import write_atomically
from bellglass.sandbox.outer.namespaces import host_ids
from bellglass.spec.image_source import registry_host

_ASK_TIMEOUT = 60.0


def is_private(host: str, resolve: Callable[[str], list[str]] = system_resolver) -> bool:
    """Say whether a host is on this machine or its own networks. One that does not resolve is left to fail."""
    try:
        return any(hosts.scope(address) != "public" for address in resolve(host))
    except (OSError, UnicodeError):
        return False


def from_registry(reference: str, note: Callable[[str], None], *, log_in: bool) -> Image:
    """Return the image that a reference names now, or with a `note` an earlier pull of it."""
    skopeo = require("skopeo", f"pull {reference}")
    # As Docker does, speak plain HTTP to this machine only.
    insecure = ["tls-verify=false"] if hosts.is_loopback(registry_host(reference)) else []
    options = [*insecure, *([] if log_in else ["no-creds"])]
    name, _, digest = reference.partition("@")
    repository = name.rpartition(":")[0] if ":" in name.rpartition("/")[2] else name
    last_pull = cache_folder("image-tags") / hashlib.sha256(reference.encode()).hexdigest()
    if not digest:
        try:
            flags = [f"--{option}" for option in options]
            manifest = _run(reference, _ASK_TIMEOUT, skopeo, "inspect", "--raw", *flags, f"docker://{reference}")
        except BellglassError:
            if last_pull.is_file() and (image := store.find("registry", last_pull.read_text(), host_ids())):
                note(f"The registry did not answer for {reference}, so the last pull of it was used")
                return image
            raise
        digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"

    def make(folder: Path) -> Settings:
        pulled, flags = folder / "pulled", [f"--src-{option}" for option in options]
        _run(reference, TIMEOUT, skopeo, "copy", "-q", *flags, f"docker://{repository}@{digest}", f"dir:{pulled}")
        with open_tools(folder, room_for(tree.disk_usage(pulled))) as tools:
            inside = tools.copy(pulled, "input")
            store.remove(pulled)
            return unpack_oci(tools, f"dir:{inside}", reference)

    image = store.cached("registry", digest, host_ids(), make=make, doing=f"Pulling {reference}")
    write_atomically(last_pull, digest.encode())
    return image


def _run(reference: str, timeout: float, *argv: str) -> bytes:
    try:
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        said = f"no answer in {timeout:g} s"
    else:
        if not done.returncode:
            return done.stdout
        said = last_lines(done.stderr.decode(errors="replace").rpartition("msg=")[2])
    raise BellglassError(
        f"Cannot pull {reference}, and no file has that name: {said}",
        f"Check the name and the network, or use a local image in its place with `--base-image {reference}=PATH`",
    )
