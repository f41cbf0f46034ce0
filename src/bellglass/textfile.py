"""Text files as people's editors save them."""

from pathlib import Path

from bellglass.errors import BellglassError

MAX_TEXT_BYTES = 16 << 20
# Of those that fit equally well, the first is taken.
_LEGACY = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]


def decode_text(data: bytes) -> str:
    """Return a user's file as text with Unix line endings."""
    text = data.decode(errors="replace")
    # By its start alone, or a payload after a script's last line could have the whole read as UTF-16.
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff")) or 0 in data[:2]
    # charset_normalizer takes UTF-8 with one stray byte, and some valid UTF-8, for a legacy encoding.
    stray = text.count("\ufffd") - data.count("\ufffd".encode())
    if wide or 2 * stray > len(text) - len(text.encode("ascii", "ignore")):
        from charset_normalizer import from_bytes

        encodings = _WIDE if wide else _LEGACY
        fits = from_bytes(data, steps=1, chunk_size=1 << 16, threshold=1.0, cp_isolation=encodings)
        text = str(min(fits, key=lambda fit: (fit.chaos, encodings.index(fit.encoding)), default=text))
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Read a file that a user wrote."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise BellglassError(f"Cannot read {path}: {error.strerror}", "Check the path") from None
    if len(data) > MAX_TEXT_BYTES:
        raise BellglassError(f"{path} is over {MAX_TEXT_BYTES >> 20} MiB", "Check that it is the file you meant")
    if "\0" in (text := decode_text(data)):
        raise BellglassError(f"{path} is not text", "Save it as UTF-8")
    return text
