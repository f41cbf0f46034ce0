"""Reading the user's lock file, from the disk or from a commit."""

import os
import subprocess
from pathlib import Path

from bellglass.analysis.approval.approvals import Approvals
from bellglass.errors import BellglassError
from bellglass.textfile import MAX_TEXT_BYTES


def read_approvals(file: Path, commit: str | None = None) -> Approvals:
    if commit is not None:
        return Approvals.read(file, _committed(file, commit), f"{file} at {commit}")
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        fix = "Check the path, or make it with `bellglass approve`"
        raise BellglassError(f"Cannot read {file}: {error.strerror}", fix) from None
    if len(data) > MAX_TEXT_BYTES:
        raise BellglassError(f"{file} is over {MAX_TEXT_BYTES >> 20} MiB", "Check that it is the file you meant")
    return Approvals.read(file, data)


def _committed(file: Path, commit: str) -> bytes:
    if not commit or commit.startswith("-") or ":" in commit:
        raise BellglassError(f"`{commit}` names no commit", "Give --approved-at a branch, a tag or a commit")
    # A repository's settings could make git fetch a missing object, by a program of their choice.
    env = os.environ | {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "-C", str(file.parent), "cat-file", "blob", f"{commit}:./{file.name}"]
    done = subprocess.run(command, env=env, input=b"", capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ").rstrip(".")
        raise BellglassError(f"Cannot read {file} at {commit}: {said}", "Commit the file, and fetch that commit")
    return done.stdout
