"""A minimal system from the host's own apt sources: a base that needs no image registry."""

import os
import platform
import shlex
import subprocess
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.gateway.package_proxy.registries import host_registries
from bellglass.gateway.package_proxy.routes import RegistryMap
from bellglass.hosts import origins_only
from bellglass.images import store
from bellglass.images.store import Image, Settings
from bellglass.images.tool_sandbox import last_lines, open_tools, require
from bellglass.images.unpack import unpack_archive
from bellglass.sandbox.outer.namespaces import host_ids

_FIELDS = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
# What the official images leave out too. It is a third of the files.
_UNWANTED = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*")


def distribution_sources(targets: str, release: str) -> list[str]:
    """Pick the distribution's own repositories from apt's list, leaving out those of third parties."""
    suites = (release, f"{release}-updates", f"{release}-security")
    found = dict.fromkeys(tuple(line.split()) for line in targets.splitlines() if len(line.split()) == 3)
    complete = {uri for uri, suite, _ in found if suite in suites[1:]}
    own = [entry for entry in found if entry[1] in suites and entry[2] in ("main", "universe")]
    # A third party may publish for the release, but only the distribution has its updates.
    own = [entry for entry in own if entry[0] in complete] if {entry[1] for entry in own} >= set(suites[:2]) else own
    return [f"deb {' '.join(entry)}" for entry in sorted(own, key=lambda entry: suites.index(entry[1]))]


def from_host_sources(packages: str) -> Image:
    mmdebstrap = require("mmdebstrap", "make a base image from this machine's apt sources")
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    ask = ["apt-get", "indextargets", "--no-release-info", "--format", _FIELDS, "Identifier: Packages"]
    sources = distribution_sources(subprocess.run(ask, capture_output=True, text=True, check=False).stdout, release)
    if not sources:
        raise BellglassError(f"apt lists no source for this machine's release {release}", "Name another base image")
    if any("@" in source for source in sources):
        raise BellglassError("An apt source has a login in its address", "Move the login to /etc/apt/auth.conf.d")
    include = ",".join(sorted({"ca-certificates", *filter(None, packages.split(","))}))
    # A source's path may hold a token, so the image gets the address that the package proxy shows.
    seen_url = RegistryMap(host_registries()).seen_url
    seen = [" ".join(map(seen_url, line.split())) for line in sources]

    def make(folder: Path) -> Settings:
        with open_tools(folder) as tools:
            options = ["--variant=minbase", "--format=tar", f"--include={include}"]
            options += [f"--dpkgopt=path-exclude={pattern}" for pattern in _UNWANTED]
            # An image is thrown away after each run, and is never booted.
            options += ["--dpkgopt=force-unsafe-io", '--aptopt=APT::Install-Recommends "false"']
            options += ['--customize-hook=printf "#!/bin/sh\\nexit 101\\n" >"$1/usr/sbin/policy-rc.d"']
            options += ['--customize-hook=chmod +x "$1/usr/sbin/policy-rc.d"']
            options += [f'--customize-hook=printf "%s\\n" {shlex.join(seen)} >"$1/etc/apt/sources.list"']
            with (tools.folder / "input").open("wb") as archive:
                argv, listed = [mmdebstrap, *options, release, "-", "-"], "\n".join([*sources, ""]).encode()
                done = subprocess.run(argv, input=listed, stdout=archive, stderr=subprocess.PIPE, check=False)
                os.fchown(archive.fileno(), *host_ids())
            if done.returncode:
                errors = [line for line in done.stderr.decode(errors="replace").splitlines() if line[:2] != "I:"]
                raise BellglassError(
                    f"mmdebstrap failed: {last_lines(origins_only(chr(10).join(errors[:3])))}",
                    "Check the package names; without root it needs uidmap and a range in /etc/subuid",
                )
            return unpack_archive(tools, "what mmdebstrap made")

    return store.cached("bootstrap", sources, seen, include, host_ids(), make=make, doing=f"Bootstrapping {release}")
