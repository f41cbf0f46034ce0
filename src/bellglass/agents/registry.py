"""The agents that Bellglass can drive, and where their CLIs are on this machine."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bellglass.agents import claude, codex, gemini, opencode
from bellglass.agents.preset import Preset
from bellglass.errors import BellglassError
from bellglass.record import codec

PRESETS: Mapping[str, Preset] = {module.PRESET.name: module.PRESET for module in (codex, claude, gemini, opencode)}


@dataclass(frozen=True)
class Installation:
    command: Path
    version: str
    """Empty if the CLI did not come from npm."""
    parts: Mapping[str, Path]


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise BellglassError(f"`{name}` is not an agent", f"Use one of: {', '.join(PRESETS)}")
    return PRESETS[name]


def find(name: str) -> Installation:
    """Find a CLI in `<sys.prefix>/agents`, then on `PATH`, without running it. Raises if it cannot be used."""
    preset = preset_named(name)
    prefix = f"--prefix {Path(sys.prefix, 'agents')}" if sys.prefix != sys.base_prefix else "--global"
    fix = f"Run `npm install {prefix} {preset.package}@{preset.version}`"
    found = shutil.which(name, path=Path(sys.prefix, "agents", "node_modules", ".bin")) or shutil.which(name)
    if found is None:
        raise BellglassError(f"The agent {name} is not installed", fix)
    command = Path(found).resolve()
    try:
        parts = preset.parts(command)
    except FileNotFoundError as error:
        raise BellglassError(f"{found} {error}", fix) from None
    return Installation(command, _version(command, preset.package), parts)


def _version(command: Path, package: str) -> str:
    for folder in command.parents[:3]:
        try:
            manifest: dict[str, object] = codec.loads((folder / "package.json").read_bytes(), dict[str, object])
        except (OSError, ValueError):
            continue
        if manifest.get("name") == package:
            return str(manifest.get("version", ""))
    return ""
