"""AgentBound manifests. One names kinds of access only; the paths and hosts are granted at launch."""

import json
from pathlib import Path
from typing import Literal

import msgspec

from bellglass.errors import BellglassError
from bellglass.spec.profile import Profile, validate
from bellglass.spec.spec import WORKSPACE
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_json, suggest

Registry = Literal["npm", "pypi"]

READ, WRITE, DELETE = (f"mcp.ac.filesystem.{verb}" for verb in ("read", "write", "delete"))
ENV, EXEC, CLIENT = "mcp.ac.system.env.read", "mcp.ac.system.exec", "mcp.ac.network.client"
_WITHIN_SANDBOX = ("mcp.ac.system.env.write", "mcp.ac.system.process", "mcp.ac.network.server")
_UNAVAILABLE = tuple(
    f"mcp.ac.{name}"
    for name in (
        *("network.bluetooth", "location", "notifications.post", "clipboard.read", "clipboard.write"),
        *("peripheral.camera", "peripheral.microphone", "peripheral.speaker", "peripheral.screen.capture"),
    )
)
_KNOWN = (READ, WRITE, DELETE, ENV, EXEC, CLIENT, *_WITHIN_SANDBOX, *_UNAVAILABLE)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    name: str = ""
    description: str = ""
    registry: str = ""
    package_name: str = ""
    permissions: tuple[str, ...]


def load_manifest(path: Path) -> Manifest:
    text = read_text(path)
    manifest = convert(parse_json(text, str(path)), Manifest, str(path), text)
    for permission in manifest.permissions:
        if permission not in _KNOWN:
            raise BellglassError(f"{path}: unknown permission `{permission}`", suggest(permission, _KNOWN))
    return manifest


def import_manifest(manifest: Manifest, grants: Profile) -> tuple[Profile, list[str]]:
    """Return the user's `grants` within the bounds of a manifest, and what the user should know about the result.

    File permissions apply to the workspace. A permission with nothing granted under it allows nothing.
    """
    has = set(manifest.permissions)
    notes = [f"{name} is never available under guard" for name in _UNAVAILABLE if name in has]
    notes += [f"{name} applies only within the sandbox" for name in _WITHIN_SANDBOX if name in has]
    for permission, key in ((CLIENT, "hosts"), (ENV, "env"), (EXEC, "programs")):
        if getattr(grants, key) and permission not in has:
            raise BellglassError(f"The manifest does not ask for {permission}", f"Grant no {key}, or add it there")
        if permission in has and not getattr(grants, key):
            notes.append(f"{permission} allows nothing until you fill in `{key}`")
    if has & {READ, WRITE, DELETE} and not grants.workspace:
        notes.append("file access reaches no real folder until you name a `workspace`")
    if len(has & {WRITE, DELETE}) == 1:
        notes.append("`write` allows both writing and deleting, which is more than the manifest asks for")
    folder = (f"{WORKSPACE}/",)
    profile = msgspec.structs.replace(grants, read=folder * (READ in has), write=folder * bool(has & {WRITE, DELETE}))
    validate(profile, "the options")
    return profile, notes


def export_manifest(profile: Profile, registry: Registry, package: str) -> str:
    needs = {
        READ: profile.read or profile.write,
        WRITE: profile.write,
        DELETE: profile.write,
        ENV: profile.env,
        EXEC: profile.programs,
        CLIENT: profile.hosts,
    }
    manifest = Manifest(
        name=package.rpartition("/")[2],
        description=f"What {package} needs, from its Bellglass profile.",
        registry=registry,
        package_name=package,
        permissions=tuple(permission for permission, grants in needs.items() if grants),
    )
    return json.dumps(msgspec.to_builtins(manifest), indent=2) + "\n"
