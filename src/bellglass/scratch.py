"""A temporary folder that goes even if Bellglass is killed."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_NAME = r"bellglass-[0-9a-f]{16}"
"""The pattern of such a folder's name."""

# The shell's input ends when the block does, or this process. Neither chmod -R nor rm follows a link inside the folder.
_JANITOR = 'trap "" INT TERM HUP; read _; rm -rf -- "$0" || { chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }'


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new private folder, by default under the system's temporary one."""
    if not hasattr(os, "setsid"):  # Windows, which has no shell to leave this to either
        with tempfile.TemporaryDirectory(prefix="bellglass-", dir=parent) as name:
            yield Path(name)
        return
    folder = Path(parent or tempfile.gettempdir(), f"bellglass-{os.urandom(8).hex()}").absolute()
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
        start_new_session=True,
    ):
        folder.mkdir(0o700)
        yield folder
