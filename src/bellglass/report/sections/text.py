"""What text the rules read, for the terminal."""

from bellglass.analysis.text_read import TextRead
from bellglass.report.terminal import printable

_MOST_UNREAD = 10


def text_total(text: TextRead) -> str:
    count = len(text.documents)
    return f"{count:,} document{'s' * (count != 1)}, {text.characters:,} character{'s' * (text.characters != 1)}"


def text_lines(text: TextRead) -> list[str]:
    lines = [f"Text read: {text_total(text)}"]
    lines += (printable(f"  not read  {one.path}  ({one.why})", 240) for one in text.unread[:_MOST_UNREAD])
    if len(text.unread) > _MOST_UNREAD:
        lines.append(f"  and {len(text.unread) - _MOST_UNREAD:,} more, which --format json lists under `text`")
    return lines
