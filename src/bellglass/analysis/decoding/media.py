"""Pictures, sounds, fonts and PDF files within a buffer, each known by how it starts and where it ends."""

import re

_START = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n\0\0\0\rIHDR)|(?P<jpeg>\xff\xd8\xff[\xdb\xe0-\xef])|(?P<gif>GIF8[79]a)"
    rb"|(?P<pdf>%PDF-[12]\.)|RIFF(?P<riff>.{4})(?:WEBP|WAVE)|wOF[F2].{4}(?P<font>.{4})",
    re.DOTALL,
)
_ENDS = {"png": b"IEND\xaeB`\x82", "jpeg": b"\xff\xd9", "gif": b"\0;", "pdf": b"%%EOF"}
_MOST_FILES = 1000


def without_media(data: bytes) -> bytes:
    """Return what is left around the files that are whole."""
    rest: list[bytes] = []
    position = 0
    while len(rest) < _MOST_FILES and (found := _START.search(data, position)):
        end = _end(found, data)
        if not found.end() < end <= len(data):
            break
        rest.append(data[position : found.start()])
        position = end
    return b" ".join([*rest, data[position:]])


def _end(found: re.Match[bytes], data: bytes) -> int:
    kind = found.lastgroup or ""
    if kind == "riff":
        return found.end(kind) + int.from_bytes(found[kind], "little")
    if kind == "font":
        return found.start() + int.from_bytes(found[kind])
    # A JPEG file may hold a thumbnail, and a PDF file its revisions, so their last end counts.
    return (data.find if kind == "png" else data.rfind)(_ENDS[kind], found.end()) + len(_ENDS[kind])
