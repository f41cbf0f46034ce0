"""What a namespace sandbox asks of a recorder."""

from collections.abc import Sequence
from typing import BinaryIO, Protocol


class Recorder(Protocol):
    """Watches one command at a time, from outside the subject's pid namespace."""

    name: str
    version: str
    seccomp: bytes
    """A filter for the subject, refusing what this recorder could not see. May be empty."""

    def begin(self, output: BinaryIO) -> Sequence[str]:
        """Get ready to record into `output`, and return what goes before bubblewrap on the command line."""

    def drain(self) -> None:
        """Move what has been captured to the output. Called every few milliseconds."""

    def end(self) -> None:
        """Finish the output. The command's processes have all ended."""

    def close(self) -> None: ...
