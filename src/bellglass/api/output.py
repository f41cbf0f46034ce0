"""What a command has to say."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bellglass.report.terminal import printable

__all__ = ["Output", "Progress", "TextOrJson", "printable"]

Progress = Callable[[str], None]
TextOrJson = Literal["text", "json"]


class Output(NamedTuple):
    text: str | bytes = ""
    """For standard output. It is safe to print."""
    exit_code: int = 0
    notes: Sequence[str] = ()
    """For standard error."""
