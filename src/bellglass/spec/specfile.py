"""A spec from a TOML file and from flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from bellglass.errors import BellglassError
from bellglass.spec.agent_file import is_agent_file
from bellglass.spec.spec import Spec
from bellglass.tomlfile import convert, load_toml

_PATH = ("workspace", "task", "enforce")
_PATHS = ("skills", "tools")
_MODEL_FILES = ("script", "replay")


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """Read a spec file. Its paths are relative to the file."""
    spec = load_toml(Path(path), Spec)
    return anchor(
        msgspec.structs.replace(spec, base_url_from_file=spec.base_url is not None), Path(path).parent, str(path)
    )


def anchor(spec: Spec, folder: Path, name: str = "") -> Spec:
    """Return `spec` with its host paths made absolute, starting from `folder`."""

    for key in (*_PATH, *_PATHS, "image"):
        value = getattr(spec, key)
        if any(path is not None and not path.strip() for path in (value if key in _PATHS else [value])):
            raise BellglassError(
                f"{name and name + ': '}`{key}` is an empty path", "Leave it out, or write `.` for the folder itself"
            )

    if any("\0" in (path or "") for path in (spec.image, *spec.base_images.values())):
        raise BellglassError("An image's name holds a NUL character", "Remove it")

    def absolute(path: str) -> str:
        if "\0" in path:
            raise BellglassError(f"The path {path!r} holds a NUL character", "Remove it")
        return os.path.abspath(folder / os.path.expanduser(path))

    changes: dict[str, Any] = {key: absolute(value) for key in _PATH if (value := getattr(spec, key)) is not None}
    changes |= {key: tuple(map(absolute, getattr(spec, key))) for key in _PATHS}
    if spec.agent and is_agent_file(spec.agent):
        changes["agent"] = absolute(spec.agent)
    kind, _, name = (spec.model or "").partition(":")
    if kind in _MODEL_FILES and name:
        changes["model"] = f"{kind}:{absolute(name)}"
    if spec.image or spec.base_images:
        from bellglass.spec import image_source

        changes["image"] = spec.image and image_source.anchor(spec.image, folder)
        changes["base_images"] = {name: image_source.anchor(value, folder) for name, value in spec.base_images.items()}
    return msgspec.structs.replace(spec, **changes)


def with_flags(spec: Spec, flags: Mapping[str, Any]) -> Spec:
    """Lay command-line values over a spec. Tables are merged, and lists other than `command` are extended."""
    merged = msgspec.to_builtins(spec) | {"limits": spec.limits.given()}
    for key, value in flags.items():
        if isinstance(value, dict):
            merged[key] |= {name: item for name, item in value.items() if item is not None}
        elif isinstance(value, tuple) and value:
            merged[key] = value if key == "command" else (*merged[key], *value)
        elif value not in (None, ()):
            merged[key] = value
    if flags.get("base_url"):
        merged["base_url_from_file"] = False
    return anchor(convert(merged, Spec, "The options"), Path())
