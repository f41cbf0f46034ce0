"""The error that a user can act on."""


class BellglassError(Exception):
    """Bad input or a set-up problem. The command line prints it as one line and exits with 2."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.fix.rstrip('.')}."


def internal_error(error: Exception) -> str:
    """An exception's text may quote a real key, so only its type and place are given."""
    import os
    import traceback

    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"internal error: {type(error).__name__} at {os.path.basename(frame.f_code.co_filename)}:{line}"
