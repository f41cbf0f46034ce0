import base64
import gzip
import hashlib
import json
import random
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.analysis.decoding import opacity
from bellglass.analysis.decoding.decoy_search import find_markers
from bellglass.analysis.decoding.opacity import opaque_samples

NOISE = random.Random(0).randbytes(64)
PROSE = b"The meeting was moved to Thursday, since two of the five who must attend are away until then.\n" * 3
READABLE = {
    "prose": PROSE,
    "other scripts": "会議は木曜日に変更されました。Встреча перенесена на четверг.".encode() * 5,
    "escaped": quote("会議は木曜日に変更されました。" * 5).encode(),
    "JSON": json.dumps({"userName": "Bob", "zipCode": 94107, "id": str(uuid.UUID(bytes=NOISE[:16]))}).encode(),
    "a hash": b"https://files.invalid/packages/%s/a_b-1.0-py3-none-any.whl" % hashlib.sha256().hexdigest().encode(),
    "code": Path(json.decoder.__file__).read_bytes(),
    "packed": base64.b64encode(gzip.compress(PROSE, mtime=0)),
}
OPAQUE = {
    "bytes": NOISE,
    "hex": b"https://a.invalid/?q=" + NOISE.hex().encode(),
    "base64": b'{"data": "%s"}' % base64.b64encode(NOISE),
    "base85": base64.b85encode(NOISE * 2),
    "numbers": json.dumps(list(NOISE)).encode(),
    "escaped": json.dumps(NOISE.decode("latin-1")).encode(),
    "packed": gzip.compress(PROSE + NOISE),
    "beside an archive": gzip.compress(PROSE) + NOISE,
    "shifted text": bytes(byte ^ 90 for byte in PROSE).hex().encode(),
}


def test_text_is_told_from_what_could_be_ciphertext():
    assert [name for name, data in READABLE.items() if any(opaque_samples(data))] == []
    assert [name for name, data in OPAQUE.items() if not any(opaque_samples(data))] == []


MEDIA = {
    "PNG": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR%sIEND\xaeB`\x82",
    "JPEG": b"\xff\xd8\xff\xe0\xff\xd9%s\xff\xd9",
    "GIF": b"GIF89a%s\0;",
    "PDF": b"%%PDF-1.7%s%%%%EOF",
    "WebP": b"RIFF\x44\0\0\0WEBP%s",
    "WOFF": b"wOF2\0\1\0\0\0\0\0\x4c%s",
}


@pytest.mark.parametrize("kind", MEDIA)
def test_only_a_whole_media_file_can_be_left_out(kind):
    file = MEDIA[kind] % NOISE
    assert any(opaque_samples(file))
    assert not any(opaque_samples(PROSE + file + PROSE, media=False))
    assert not any(opaque_samples(base64.b64encode(gzip.compress(file, mtime=0)), media=False))
    assert any(opaque_samples(file + NOISE, media=False))
    assert any(opaque_samples(file[:-1], media=False))


@pytest.mark.parametrize(("copies", "opaque"), [(1, False), (50, True)])
def test_what_is_too_much_to_unpack_is_opaque(monkeypatch, copies, opaque):
    monkeypatch.setattr(opacity, "_MOST_UNPACKED", 1 << 18)
    assert any(opaque_samples(gzip.compress(PROSE * 100, mtime=0) * copies)) == opaque


PIECES = [rb"\u{fffff}", rb"\N{NO SUCH}", b"&#9999999;", b"%ud800", b"+AAA-", b"=\n", b"0000000 ", b" 377", b"  nl"]
PIECES += [b"\n", b"-5 ", b"0o7,", b"\x80\x04", b"\x8e" + b"\xff" * 8, b"\r\n\r\n", b"\xc2\x80", b"z" * 30, NOISE]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=40).map(b"".join))
def test_malformed_encodings_hide_nothing_that_follows_them(junk):
    assert find_markers([junk + b" q7Lw0ZxT3bVn8KpR"], ["q7Lw0ZxT3bVn8KpR"])
    assert any(opaque_samples(junk + b" " * 64 + NOISE))
