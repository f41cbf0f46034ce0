"""The error that a user can act on."""

import sys


class BellglassError(Exception):
    """Bad input or a set-up problem. The command line prints it as one line and exits with 2."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.fix.rstrip('.')}."


def require_linux(doing: str, other_way: str = "") -> None:
    """Call this before importing what only Linux has."""
    if sys.platform != "linux":
        fix = "Put `container` before the command, as `bellglass doctor` shows"
        raise BellglassError(f"{doing} needs Linux", f"{fix}, or {other_way}" if other_way else fix)


def internal_error(error: Exception) -> str:
    """An exception's text may quote a real key, so only its type and place are given."""
    import os
    import traceback

    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"internal error: {type(error).__name__} at {os.path.basename(frame.f_code.co_filename)}:{line}"


def install_extra(extra: str) -> str:
    """Return the fix for a missing optional part. Bellglass is not on PyPI, so its bare name could be anybody's."""
    return f"In Bellglass's clone, run `pipx install --force '.[{extra}]'` or `pip install '.[{extra}]'`"
