"""Reading the strings in a `.pyc` of any Python 3. `marshal` is not safe on hostile bytes, and knows one version."""

from contextlib import suppress

_MOST_DEPTH = 200
_PYTHON_3_7, _PYTHON_3_8, _PYTHON_3_11 = 3390, 3400, 3450
"""Their first magic numbers."""
_FIXED = {**dict.fromkeys("0NFTS.", 0), "i": 4, "r": 4, "I": 8, "g": 8, "y": 16}
"""The size of each type that holds no text."""


def strings(pyc: bytes) -> list[str]:
    """Return its names and constants, as far as it is well formed."""
    reader = _Reader(pyc)
    with suppress(ValueError):
        reader.value(0, keep=True)
    return reader.found


def replaces(pyc: bytes, source: bytes) -> bool:
    """Say whether Python may load it in place of a source. It passes over one that was made from another size."""
    start = _header_size(pyc)
    by_hash = start == 16 and pyc[4:5] != b"\0"
    return by_hash or int.from_bytes(pyc[start - 4 : start], "little") == len(source)


def _magic(pyc: bytes) -> int:
    return int.from_bytes(pyc[:2], "little")


def _header_size(pyc: bytes) -> int:
    return 16 if _magic(pyc) >= _PYTHON_3_7 else 12


class _Reader:
    def __init__(self, pyc: bytes) -> None:
        self._data, self._at = pyc, _header_size(pyc)
        self.found: list[str] = []
        # `n` is a number, `k` a value that the code can use, and `-` any other value.
        magic = _magic(pyc)
        older = "n" * (6 if magic >= _PYTHON_3_8 else 5) + "-kk-----n-"
        self._layout = "nnnnn-kk-----n--" if magic >= _PYTHON_3_11 else older
        self._shared: list[str] = []
        """The text of each value that a later one may refer to."""

    def _take(self, size: int) -> bytes:
        if self._at + size > len(self._data):
            raise ValueError("cut short")
        self._at += size
        return self._data[self._at - size : self._at]

    def _number(self, size: int = 4, *, signed: bool = False) -> int:
        return int.from_bytes(self._take(size), "little", signed=signed)

    def value(self, depth: int, *, keep: bool) -> None:
        if depth > _MOST_DEPTH:
            raise ValueError("nested too deeply")
        first = self._number(1)
        kind, slot, text = chr(first & 0x7F), len(self._shared), ""
        if first & 0x80:
            self._shared.append("")
        if kind == "r":
            index = self._number()
            text = "".join(self._shared[index : index + 1])
        elif kind in _FIXED:
            self._take(_FIXED[kind])
        elif kind in "stuaAzZ":
            text = self._take(self._number(1 if kind in "zZ" else 4)).decode(errors="replace")
        elif kind == "l":
            self._take(2 * abs(self._number(signed=True)))
        elif kind in "()[<>:":
            for _ in range(3 if kind == ":" else self._number(1 if kind == ")" else 4)):
                self.value(depth + 1, keep=keep)
        elif kind == "c":
            for field in self._layout:
                if field == "n":
                    self._take(4)
                else:
                    self.value(depth + 1, keep=field == "k")
        else:
            raise ValueError(kind)
        if first & 0x80:
            self._shared[slot] = text
        if text and keep:
            self.found.append(text)
