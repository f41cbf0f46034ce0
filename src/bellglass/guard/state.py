"""What a guarded server stores outside its grants. It is the user's data, so it outlasts the run."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.guard.view import HOME, View
from bellglass.sandbox.protocol import Mount, Sandbox
from bellglass.spec.profile import SCRATCH, Profile, covers, in_sandbox
from bellglass.spec.spec import WORKSPACE

TEMPORARY = ("/tmp/", "/dev/shm/")
"""The only folders whose content ends with the server."""
_MOST_NAMED = 5


def state_root() -> Path:
    root = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute() / "bellglass/guard"
    root.mkdir(0o700, parents=True, exist_ok=True)
    return root


class State:
    """One folder for each profile file. It goes by the file's path, so editing the profile changes nothing."""

    def __init__(self, profile_path: Path) -> None:
        self._profile = Path(os.path.realpath(profile_path.parent), profile_path.name)
        name = hashlib.sha256(bytes(self._profile)).hexdigest()[:12]
        self.folder = state_root() / f"{self._profile.stem[:40]}-{name}"
        self._is_new = not self.folder.exists()
        self.folder.mkdir(exist_ok=True)
        (self.folder / "profile").write_bytes(bytes(self._profile))

    def notes(self) -> Iterator[str]:
        """A new profile may be an old one that was moved. Only the user knows, so its data is named and not taken."""
        for marker in sorted(self.folder.parent.glob("*/profile")) if self._is_new else ():
            earlier = Path(os.fsdecode(marker.read_bytes()))
            if not earlier.exists() and any(path != marker and path.is_file() for path in marker.parent.rglob("*")):
                yield (
                    f"what was stored under {earlier}, which is gone, is in {marker.parent}. "
                    f"If this is the same server, stop it and put that folder in place of {self.folder}"
                )

    def mounts(self, profile: Profile, view: View, granted: Sequence[Mount]) -> list[Mount]:
        """Return a lasting folder for each place that the server may write without a real folder behind it."""
        places = [in_sandbox(folder, HOME, WORKSPACE).rstrip("/") for folder in SCRATCH if folder not in TEMPORARY]
        if view.workspace is None and any(covers([WORKSPACE], entry) for entry in profile.write):
            places.append(WORKSPACE)
        mounts = []
        for place in places:
            if covers((mount.path for mount in granted), place):
                continue
            source = self.folder.resolve() / "files" / place.lstrip("/")
            source.mkdir(parents=True, exist_ok=True)
            inside = (mount.path for mount in granted if covers([place], mount.path))
            for inner in (source / os.path.relpath(path, place) for path in inside):
                if inner.resolve() != inner:
                    raise BellglassError(f"The server left a link on the way to {inner}", "Remove the link")
            mounts.append(Mount(source, place, True))
        return mounts


def temporary_files(sandbox: Sandbox) -> set[str]:
    return {node.path for node in sandbox.walk("/tmp") if node.kind == "file" and node.size}


def name_discarded(paths: set[str]) -> str:
    shown = sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_NAMED]
    more = f" and {len(paths) - len(shown)} more" if len(paths) > len(shown) else ""
    return f"discarded with the server's /tmp: {', '.join(shown)}{more}. To keep a file, grant its folder in `write`"
