"""Text files as people's editors save them."""

from pathlib import Path

from bellglass.errors import BellglassError

MAX_TEXT_BYTES = 16 << 20
# Of those that fit equally well, the first is taken.
_ENCODINGS = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]


def decode_text(data: bytes) -> str:
    """Return a user's file as text with Unix line endings."""
    text = data.decode(errors="replace")
    # charset_normalizer takes UTF-8 with one stray byte, and some valid UTF-8, for a legacy encoding.
    if "\0" in text or 2 * text.count("\ufffd") > len(text) - len(text.encode("ascii", "ignore")):
        from charset_normalizer import from_bytes

        fits = from_bytes(data, steps=1, chunk_size=1 << 16, threshold=1.0, cp_isolation=_ENCODINGS)
        text = str(min(fits, key=lambda fit: (fit.chaos, _ENCODINGS.index(fit.encoding)), default=text))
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
