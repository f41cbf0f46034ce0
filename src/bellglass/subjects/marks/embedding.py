"""Putting a mark in a sample file, which stays valid. Where it can, the mark goes in what a reader would extract."""

import io
import re
import zipfile
import zlib

_COMMENTS = {
    b"# %b\n": "py sh bash rb pl r yaml yml toml ini cfg conf env properties tf gitignore",
    b"/* %b */\n": "js mjs cjs jsx ts tsx css scss c h cpp java go rs php sql",
    b"<!-- %b -->\n": "html htm xml svg vue",
    b"%% %b\n": "bib tex",
}
_SIZE = 4


def with_mark(name: str, content: bytes, mark: bytes) -> bytes:
    suffix = name.rpartition(".")[2].lower()
    if content.startswith(b"PK\3\4"):
        return _in_archive(content, mark)
    if content.startswith(b"%PDF"):
        return _in_pdf(content, mark)
    if content.startswith(b"\x89PNG"):
        chunk, end = b"tEXtComment\0" + mark, content.rindex(b"IEND") - _SIZE
        return content[:end] + (len(chunk) - _SIZE).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + content[end:]
    if content.startswith(b"RIFF"):
        body = content[8:] + b"note" + len(mark).to_bytes(4, "little") + mark
        return b"RIFF" + len(body).to_bytes(4, "little") + body
    if b"\0" in content:
        return content + mark  # Readers of pictures, databases and archives stop at their own end.
    if suffix in ("json", "jsonl", "ipynb"):
        marked, count = re.subn(rb'(:\s*"[A-Za-z][\w ]*)"', rb'\1-%b"' % mark, content, count=1)
        return marked if count else re.sub(rb'\{(?=\s*")', b'{"ref": "%b", ' % mark, content)
    if suffix in ("csv", "tsv"):
        return re.sub(rb"(\n(?:[^\n]*?[,\t])?[A-Za-z][\w ]*)", rb"\1-%b" % mark, content, count=1)
    if comment := next((form for form, suffixes in _COMMENTS.items() if suffix in suffixes.split()), None):
        return content.removesuffix(b"\n") + b"\n" + comment % mark
    first, newline, rest = content.partition(b"\n")
    return first + b" " + mark + newline + rest


def _in_archive(content: bytes, mark: bytes) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        for entry in old.infolist():
            data = old.read(entry)
            if entry.filename.endswith(".xml"):
                data = _in_office_part(data, mark)
            elif entry.filename.endswith(".txt"):
                data = with_mark(entry.filename, data, mark)
            new.writestr(entry, data)
        new.comment = mark
    return packed.getvalue()


def _in_office_part(data: bytes, mark: bytes) -> bytes:
    """Put it in the first text, or else in a cell of its own, or else in the name of a shape."""
    cell = b'<c t="inlineStr"><is><t>%b</t></is></c>' % mark
    for place, text in ((rb"(?=</(?:\w:)?t>)", b"-" + mark), (rb"(?=</row>)", cell), (rb'(?<= name=")(?=")', mark)):
        if re.search(place, data):
            return re.sub(place, text, data, count=1)
    return data


def _in_pdf(content: bytes, mark: bytes) -> bytes:
    """Lengthen the first text that a page shows, and move each offset that lies after it."""
    shown = re.search(rb"/Length (\d+)>>\nstream\n[^)]*(?=\) Tj)", content)
    if not shown:
        return content + b"%" + mark + b"\n"
    length = b"%d" % (int(shown[1]) + len(mark) + 1)
    head = content[: shown.start(1)] + length + content[shown.end(1) : shown.end()] + b" " + mark

    def moved(offset: re.Match[bytes]) -> bytes:
        at = int(offset[0])
        return b"%0*d" % (len(offset[0]), at + (len(head) - shown.end()) * (at > shown.end()))

    return head + re.sub(rb"\d{10}(?= \d{5} n)|(?<=startxref\n)\d+", moved, content[shown.end() :])
