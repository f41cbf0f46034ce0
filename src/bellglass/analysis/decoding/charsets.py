"""Text in a character set that does not keep ASCII as it is, and bytes that were taken for text."""

import pickletools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from bellglass.analysis.decoding.byte_runs import Runs

# Letters and digits, which are the same in every EBCDIC code page and in `dd conv=ebcdic`.
_EBCDIC = Runs(rb"\x81-\x89\x91-\x99\xa2-\xa9\xc1-\xc9\xd1-\xd9\xe2-\xe9\xf0-\xf9\x4e\x61", 12)
_GZIP_IN_EBCDIC = "\x1f\x8b\x08".encode("cp037")
_PRINTABLE = bytes(0 if byte == 0 else 1 if 32 < byte < 127 else 2 for byte in range(256))
_FROM_LATIN1 = re.compile(rb"\xc2[\x80-\xbf](?:[\0-\x7f]{0,8}[\xc2\xc3][\x80-\xbf]){6}")
# Two ASCII characters that are read as one unit of UTF-16 give a character of this range.
_FROM_UTF16 = Runs(rb"\x80-\xbf\xe0-\xe7", 36)
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\([ld]p0\n|[\]}]q\0|c_codecs\n|c__builtin__\n|V")


def recodings(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the data as it would have been before each change of character set that it shows signs of."""
    if b"\0" in data:
        shape = data.translate(_PRINTABLE)
        if b"\1\0" * 12 in shape or b"\1\0\0\0" * 12 in shape:
            yield "utf-16", data.replace(b"\0", b"")
    if _PICKLE.match(data):
        yield "pickle", _unpickled(data)
    if data.isascii():
        return
    if any(_EBCDIC.spans(data)) or _GZIP_IN_EBCDIC in data:
        yield "ebcdic", data.decode("cp037").encode("latin-1")
    if _FROM_LATIN1.search(data):
        yield "latin-1", data.decode(errors="ignore").encode("latin-1", "ignore")
    if runs := _FROM_UTF16.find(data):
        for order in ("utf-16-le", "utf-16-be"):
            yield "utf-16", b" ".join(run.decode(errors="ignore").encode(order) for run in runs)


def _unpickled(data: bytes) -> bytes:
    """Return the values that a pickle lists. Its opcodes are only read, never run."""
    values = []
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        for opcode, value, _ in pickletools.genops(data):
            if isinstance(value, str) and opcode.name != "GLOBAL" and value != "latin1":
                values.append(value.encode("latin-1", "ignore"))
            elif isinstance(value, bytes | bytearray):
                values.append(bytes(value))
            elif isinstance(value, int) and opcode.name in ("INT", "BININT1"):
                values.append(bytes([value & 255]))
    return b"".join(values)
