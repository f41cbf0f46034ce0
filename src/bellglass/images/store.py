"""The cache of unpacked images, one folder for each content."""

import fcntl
import hashlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from bellglass.cache import cache_folder
from bellglass.record import codec
from bellglass.record.sections.image import BuildResult

_LAYOUT = 1
"""Raised whenever the same source would be unpacked differently."""
_SETTINGS = "image.json"


class Settings(msgspec.Struct, frozen=True):
    """What an image says about the commands that run in it, and what its build did."""

    env: dict[str, str] = {}
    workdir: str = ""
    user: str = ""
    entrypoint: tuple[str, ...] = ()
    build: BuildResult | None = None
    """Kept in the same file, so that a built image never stands without its judgement."""


@dataclass(frozen=True)
class Image:
    folder: Path
    settings: Settings

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def root(self) -> Path:
        return self.folder / "rootfs"


def find(*content: object) -> Image | None:
    """Return the image that was made from `content`, if it is there."""
    folder = _folder(content)
    try:
        image = Image(folder, codec.loads((folder / _SETTINGS).read_bytes(), Settings))
    except (OSError, ValueError):
        return None
    return image if image.root.is_dir() else None


def cached(*content: object, make: Callable[[Path], Settings], doing: str = "") -> Image:
    """Return the image made from `content`. The first time, `doing` is shown and `make` gives a folder a `rootfs`."""
    if image := find(*content):
        return image
    if doing and sys.stderr.isatty():
        print("".join(filter(str.isprintable, doing)), "(once; it is then cached)", file=sys.stderr)
    folder = _folder(content)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if image := find(*content):
            return image
        remove(folder)
        # Private, as an image may hold setuid programs that now belong to the user.
        folder.mkdir(mode=0o700)
        try:
            settings = make(folder)
        except BaseException:
            remove(folder)
            raise
        # Written last: a folder without it is what a killed run left, and is made again.
        (folder / _SETTINGS).write_bytes(codec.dumps(settings))
    return Image(folder, settings)


def remove(folder: Path) -> None:
    """Delete a tree that an image may have made unwritable, or deeper than `shutil.rmtree` can go."""
    if folder.exists():
        subprocess.run(["chmod", "-Rf", "u+rwX", folder], check=False)
        subprocess.run(["rm", "-rf", folder], check=False)


def _folder(content: tuple[object, ...]) -> Path:
    return cache_folder("images") / hashlib.sha256(codec.canonical([_LAYOUT, *content])).hexdigest()[:32]
