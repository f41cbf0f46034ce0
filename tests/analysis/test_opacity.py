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

from bellglass.analysis import opacity
from bellglass.analysis.decoy_search import find_markers
from bellglass.analysis.opacity import opaque_samples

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
