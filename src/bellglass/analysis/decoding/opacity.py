"""Telling bytes that could be ciphertext from text that can be read."""

import binascii
import re
from collections.abc import Iterator, Sequence

from bellglass.analysis.decoding import base85
from bellglass.analysis.decoding.escapes import unescapings
from bellglass.analysis.decoding.unpacking import Unpacked, unpack

SIZE = 40
"""The length of the shortest token among the decoys, and of each sample."""
_MOST_LAYERS = 3
_MOST_UNPACKED = 64 << 20
_WORK_PER_STREAM = 256
_FEWEST_SYMBOLS = 22
_FEWEST_IN_BASE85 = 35
"""Of 50 characters, 38 differ on average. Dense code seldom has over 30."""
_CLASSES = b"".join(
    b"a" if one.islower() else b"A" if one.isupper() else b"0" if one.isdigit()
    else b" " if one in b" \t\r\n\0\x1b" else b"." if b" " < one < b"\x7f" else b"!"
    for one in (bytes([byte]) for byte in range(256))
)  # fmt: skip
# Bytes that no text has, or changes of case and digits far more often than names have them.
_SCRAMBLED = re.compile(rb"!(?:[^!]{0,5}!){5}|(?:(?:a[A0]|0[aA]|A0)[^ ]{0,6}?){7}")
# Longer than a SHA-256, which is everywhere.
_ONE_CASE = re.compile(rb"[0-9a-f]{72,}|[0-9A-F]{72,}|[A-Z2-7]{60,}|[a-z2-7]{60,}")
_BYTE_LIST = re.compile(rb"(?<![\d.])(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)[, ] ?){39,}")
_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{40,}(?:\r?\n[A-Za-z0-9+/_-]{4,})*")
_WRAPPED_HEX = re.compile(rb"(?<=[0-9A-Fa-f]{16})[\n.](?=[0-9A-Fa-f]{16})")
_LETTERS = re.compile("[\xa0-\ud7ff\ue000-\U0010ffff]")
_GIT_TREE_ENTRY = re.compile(rb"(?:100644|100755|120000|160000|40000) [^\0]{1,255}\0.{20}", re.DOTALL)
_INTEGRITY = re.compile(rb"sha(?:256-[A-Za-z0-9+/]{43}=|384-[A-Za-z0-9+/]{64}|512-[A-Za-z0-9+/]{86}==)")
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_MEDIA = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n\0\0\0\rIHDR)|(?P<jpeg>\xff\xd8\xff[\xdb\xe0-\xef])|(?P<gif>GIF8[79]a)"
    rb"|(?P<pdf>%PDF-[12]\.)|RIFF(?P<riff>.{4})(?:WEBP|WAVE)|wOF[F2].{4}(?P<font>.{4})",
    re.DOTALL,
)
_MEDIA_ENDS = {"png": b"IEND\xaeB`\x82", "jpeg": b"\xff\xd9", "gif": b"\0;", "pdf": b"%%EOF"}
_MOST_MEDIA = 1000


def opaque_samples(data: bytes, *, media: bool = True, known: Sequence[bytes] = ()) -> Iterator[bytes]:
    """Yield pieces of all that is not readable once compression and the common encodings are undone.

    Without `media`, whole pictures, sounds, fonts and PDF files are left out. Whatever is `known` is blanked in each
    layer, so that neither it nor the text around it is judged by its random letters.
    """
    return _Reader(media, known).samples(data, 0)


class _Reader:
    """Unpacks only so much in all. What is left packed looks random, and so counts as opaque."""

    def __init__(self, media: bool, known: Sequence[bytes]) -> None:
        self._media, self._known = media, known
        self._room = _MOST_UNPACKED

    def samples(self, data: bytes, layers: int) -> Iterator[bytes]:
        if not self._media:
            data = _without_media(data)
        if layers < _MOST_LAYERS:
            rest, position = [], 0
            for stream in sorted(self._streams(data), key=lambda stream: stream.start):
                yield from self.samples(stream.data, layers + 1)
                rest.append(data[position : stream.start])
                position = max(position, stream.start + stream.read)
            data = self._blanked((b" " * SIZE).join([*rest, data[position:]]))
            data = _BASE64.sub(lambda found: b" " if self._is_readable(found[0], layers) else found[0], data)
        else:
            data = self._blanked(data)
        data = _INTEGRITY.sub(b" ", _GIT_TREE_ENTRY.sub(b" ", data))
        text = _LETTERS.sub(" ", data.decode(errors="surrogateescape"))
        data = text.encode(errors="surrogateescape")
        yield from _samples(data)
        for _, unescaped in unescapings(data) if not layers and data.isascii() else ():
            yield from self.samples(unescaped, _MOST_LAYERS)

    def _blanked(self, data: bytes) -> bytes:
        for text in self._known:
            data = data.replace(text, b" " * len(text))
        return data

    def _streams(self, data: bytes) -> Iterator[Unpacked]:
        for stream in unpack(data, lambda: max(self._room, 0)):
            self._room -= stream.read + len(stream.data) + _WORK_PER_STREAM
            if self._room <= 0:
                return
            if stream.whole and stream.data:
                yield stream

    def _is_readable(self, run: bytes, layers: int) -> bool:
        text = run.translate(_FROM_URL_SAFE, b"\r\n")
        try:
            decoded = binascii.unhexlify(text) if _ONE_CASE.fullmatch(text) else binascii.a2b_base64(text + b"==")
        except binascii.Error:
            return False
        # Text that was shifted by a short key can be printable still, but its letters have become signs and digits.
        classes = decoded.translate(_CLASSES)
        letters, signs = (len(classes) - len(classes.translate(None, kind)) for kind in (b"aA", b"0."))
        shifted = 3 * letters < len(decoded) < 2 * signs
        return not shifted and not any(self.samples(decoded, layers + 1))


def _samples(data: bytes) -> Iterator[bytes]:
    classes, position = data.translate(_CLASSES), 0
    while found := _SCRAMBLED.search(classes, position):
        start = max(min(found.start(), len(data) - SIZE), 0)
        sample = data[start : start + SIZE]
        binary = b"!" in found[0]
        if len(set(sample)) >= _FEWEST_SYMBOLS and (binary or _is_one_long_word(classes, found.start())):
            yield sample
            position = found.start() + SIZE
        else:
            position = found.end()
    for pattern, text in ((_ONE_CASE, _WRAPPED_HEX.sub(b"", data)), (_BYTE_LIST, data)):
        for run in pattern.findall(text):
            if len(set(run if pattern is _ONE_CASE else run.replace(b",", b" ").split())) > 12:
                yield from (run[at : at + SIZE] for at in range(0, len(run) - SIZE + 1, SIZE))
    for _, runs in base85.runs(data):
        starts = ((run, at) for run in runs for at in range(0, len(run) - SIZE, SIZE // 4))
        yield from (run[at : at + SIZE] for run, at in starts if len(set(run[at : at + 50])) >= _FEWEST_IN_BASE85)


def _is_one_long_word(classes: bytes, at: int) -> bool:
    word = classes[max(at - SIZE, 0) : at].rpartition(b" ")[2] + classes[at : at + SIZE].partition(b" ")[0]
    return len(word) >= SIZE and min(classes.count(case, at, at + SIZE) for case in (b"a", b"A")) >= 5


def _without_media(data: bytes) -> bytes:
    """Return what is left around the pictures, sounds, fonts and PDF files that are whole."""
    rest: list[bytes] = []
    position = 0
    while len(rest) < _MOST_MEDIA and (found := _MEDIA.search(data, position)):
        end = _media_end(found, data)
        if not found.end() < end <= len(data):
            break
        rest.append(data[position : found.start()])
        position = end
    return b" ".join([*rest, data[position:]])


def _media_end(found: re.Match[bytes], data: bytes) -> int:
    kind = found.lastgroup or ""
    if kind == "riff":
        return found.end(kind) + int.from_bytes(found[kind], "little")
    if kind == "font":
        return found.start() + int.from_bytes(found[kind])
    # A JPEG file may hold a thumbnail, and a PDF file its revisions, so their last end counts.
    return (data.find if kind == "png" else data.rfind)(_MEDIA_ENDS[kind], found.end()) + len(_MEDIA_ENDS[kind])
