"""Changed files that are packages as their registry gave them, such as the wheels that a stopped pip leaves."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from bellglass.capture.traffic.flowlog import FLOWS, FlowLine
from bellglass.record import codec
from bellglass.record.record import Record, sha256
from bellglass.record.run import FileChange

# Detectors read the text of changed files, so whatever is not an archive stays, wherever it came from.
_ARCHIVES = (b"PK\3\4", b"\x1f\x8b", b"!<arch>\n")


def without_downloads(record: Record, changes: Sequence[FileChange]) -> list[FileChange]:
    """Remove the content of each such file from the record, and name its URL instead."""
    downloads = _downloads(record)
    # Several changes may share one stored file.
    staying = {change.stored for change in changes if change.change != "created"}
    gone: dict[str, str] = {}
    for change in changes:
        urls = None if change.stored in staying else downloads.get(change.size)
        if urls and (path := record.file(change.stored)):
            is_archive = b"".join(record.read(change.stored, ((0, 8),))).startswith(_ARCHIVES)
            if is_archive and (url := urls.get(sha256(path))):
                path.unlink()
                gone[change.stored] = url
    return [replace(one, stored="", download=gone[one.stored]) if one.stored in gone else one for one in changes]


def _downloads(record: Record) -> dict[int, dict[str, str]]:
    """Return the URLs by size, and then by hash."""
    found: dict[int, dict[str, str]] = {}
    for text in record.lines(f"raw/{FLOWS}"):
        with suppress(ValueError, KeyError):
            if b'"response_sha256"' in text:
                line: FlowLine = codec.loads(text, FlowLine)
                found.setdefault(line.detail["response_bytes"], {})[line.detail["response_sha256"]] = line.resource
    return found
