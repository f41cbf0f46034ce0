"""The text of a file that needs no unpacking. Its content says what it is, since its name is the author's to choose."""

import posixpath
import re
from collections.abc import Iterator

from bellglass.record.sections.text import Format
from bellglass.subjects.text.json_text import read_notebook
from bellglass.subjects.text.piece import Piece
from bellglass.textfile import decode_text

_MARKDOWN = {".md", ".markdown", ".mdx", ".mdc", ".mkd", ".rmd", ".qmd", ".prompt", ".prompty"}
_PROSE = {"", ".txt", ".text", ".rst", ".adoc", ".asciidoc", ".org", ".tex", ".rtf", ".eml", ".srt", ".vtt", ".log"}
_WRAPPERS = {".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".hbs", ".example", ".sample", ".bak", ".in"}
_PACKED = re.compile(rb"PK\x03\x04|\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]", re.DOTALL)
_NEVER_PRINTED = {
    *(".pdf", ".zip", ".skill", ".jar", ".whl", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst"),
    *(".docx", ".dotx", ".xlsx", ".xltx", ".pptx", ".potx", ".odt", ".ods", ".odp"),
}
_APPLE_DOUBLE = b"\0\5\x16\7"
_CLOSED = {b"7z\xbc\xaf\x27\x1c": "a 7z archive", b"Rar!\x1a\x07": "a RAR archive", b"Salted__": "encrypted"}
_NOT_TEXT = bytes(set(range(32)) - set(b"\t\n\r\f\x1b"))
_SAMPLE = 1 << 16
_RUN = re.compile(rb"[\t\n\r -~\x80-\xf4]{20,}")
_WIDE_RUN = re.compile(rb"(?:[\t\n\r -~]\0){16,100000}")
_WORDS = re.compile(r" [A-Za-z][a-z]{1,20}[,.:]? [A-Za-z][a-z]{0,20}[,.:]? \S")
_BASE64 = re.compile(r"(?=.{0,40}[a-z])(?=.{0,40}[A-Z])[A-Za-z0-9+/]{60}")
_TAGS = b"\xf3\xa0\x81"
# Letters in UTF-8, more of them in a row than chance gives.
_OTHER_SCRIPT = re.compile(rb"(?:(?:[\xce-\xdb]|[\xe0-\xed][\x80-\xbf])[\x80-\xbf] ?){8}")
_PADDING = re.compile(r" {200}[ \t]+|\t{200}[ \t]+")


def format_of(name: str, text: str = "") -> Format:
    stem, suffix = posixpath.splitext(name.lower())
    if suffix in _WRAPPERS:
        suffix = posixpath.splitext(stem)[1]
    if suffix in _MARKDOWN:
        return "markdown"
    is_program = text.startswith("#!") or (not suffix and stem.endswith("file"))
    return "plain" if suffix in _PROSE and not is_program else "code"


def is_pdf(data: bytes) -> bool:
    return data.startswith(b"%PDF-") or (b"%PDF-" in data[:1024] and b"endobj" in data and b"%%EOF" in data[-1024:])


def is_zip(data: bytes) -> bool:
    """A zip is found from its end, so it can follow any other file."""
    return data.startswith(b"PK\x03\x04") or (
        b"PK\x05\x06\0\0\0\0" in data[-(1 << 16) - 22 :] and b"PK\x01\x02" in data
    )


def is_packed(data: bytes) -> bool:
    is_png = data.startswith(b"\x89PNG") and (b"zTXt" in data or b"iTXt" in data)
    return bool(_PACKED.match(data)) or is_png or is_pdf(data) or is_zip(data)


def read_file(name: str, data: bytes) -> Iterator[Piece]:
    """Yield what a model gets by printing the file. What is packed in it is left to `read_packed`."""
    suffix = posixpath.splitext(name.lower())[1]
    if suffix in _NEVER_PRINTED and (data.startswith(b"%PDF-") or _PACKED.match(data)):
        return
    for magic, what in _CLOSED.items():
        if data.startswith(magic):
            yield Piece(problem=f"it is {what}")
    if data.startswith(b"\xd0\xcf\x11\xe0") and "EncryptedPackage".encode("utf-16-le") in data:
        yield Piece(problem="it is encrypted")
    named_as_text = suffix and format_of(name) != "code" and not data.startswith(_APPLE_DOUBLE)
    if not named_as_text and _is_binary(data):
        yield Piece(sentences_in(data), part="strings")
    elif name.lower().endswith(".ipynb"):
        yield from read_notebook(as_text(data))
    else:
        text = as_text(data)
        yield Piece(text, format_of(name, text))


def as_text(data: bytes) -> str:
    # A first byte or some stray ones must not have what a model reads as UTF-8 taken for another encoding.
    claims_wide = data.startswith((b"\xff\xfe", b"\xfe\xff")) or 0 in data[:2]
    if _TAGS in data or (claims_wide and _WORDS.search(data.decode("latin-1"))):
        data = data.decode(errors="ignore").replace("\0", "").encode()
    return _PADDING.sub(" " * 200, decode_text(data).replace("\0", ""))


def sentences_in(data: bytes) -> str:
    """Return the prose in a binary file: an image's metadata, a database's rows, an old Office file's text."""
    found = _RUN.findall(data)
    narrow = (run.decode(errors="ignore") for run in found if run.count(b" ") > 2 or run.isascii())
    wide = (run.replace(b"\0", b"").decode() for run in _WIDE_RUN.findall(data))
    runs = dict.fromkeys(run.strip() for run in (*narrow, *wide) if _WORDS.search(run) or _BASE64.match(run))
    runs |= dict.fromkeys(run.decode(errors="ignore").strip() for run in found if _is_other_text(run))
    return "\n\n".join(runs).replace("\r\n", "\n").replace("\r", "\n")


def _is_other_text(run: bytes) -> bool:
    """Pixels can pass for letters, but they repeat themselves or come with noise."""
    if run.count(_TAGS) > 3:
        return True
    if not (letters := _OTHER_SCRIPT.search(run)) or len(set(letters[0])) < 8:
        return False
    return 10 * run.decode(errors="replace").count("\ufffd") < len(run)


def _is_binary(data: bytes) -> bool:
    sample = data[:_SAMPLE] + data[_SAMPLE:][-_SAMPLE:]
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or not (any(sample[::2]) and any(sample[1::2])):
        return False  # UTF-16
    controls = len(sample) - len(sample.translate(None, _NOT_TEXT))
    if controls <= 4 + len(sample) // 50:
        return False
    return 2 * controls > len(sample) or sample.decode(errors="replace").count("\ufffd") > 4
