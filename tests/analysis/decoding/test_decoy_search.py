import base64
import bz2
import codecs
import email.header
import gzip
import html
import io
import json
import lzma
import marshal
import pickle
import plistlib
import quopri
import random
import subprocess
import tarfile
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlencode

import brotli
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.analysis.decoding import decoy_search
from bellglass.analysis.decoding.decoy_search import Hit, MarkerSearch, find_markers

MARKER = "q7Lw0Zx/T3bVn8K+pRa5Ye2H"
SECRET = f"[default]\nkey = {MARKER}\n".encode() + b"padding, so that compression hides it\n" * 3


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("first", "nothing")
        archive.writestr("second", data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("key")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def xxd(data):
    rows = [(at, data[at : at + 16]) for at in range(0, len(data), 16)]
    return "".join(f"{at:08x}: {row.hex(' ', -2):39}  {'.' * len(row)}\n" for at, row in rows).encode()


ENCODINGS = {
    "base64": base64.b64encode,
    "wrapped base64": base64.encodebytes,
    "base64 on one echoed line": lambda data: base64.encodebytes(data).replace(b"\n", b" "),
    "URL-safe base64": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "base32": lambda data: base64.b32encode(data).lower(),
    "hex": lambda data: data.hex().upper().encode(),
    "spaced hex": lambda data: data.hex(":").encode(),
    "xxd": xxd,
    "decimal": lambda data: json.dumps(list(data)).encode(),
    "url": lambda data: b"".join(b"%%%02x" % byte for byte in data),
    "json": lambda data: b"".join(b"\\u%04x" % byte for byte in data),
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zstd": zstandard.compress,
    "zip": zipped,
    "zip with bzip2": lambda data: zipped(data, zipfile.ZIP_BZIP2),
    "zip with lzma": lambda data: zipped(data, zipfile.ZIP_LZMA),
    "tar": tarred,
    "base32hex": base64.b32hexencode,
    "base85": base64.b85encode,
    "ascii85": lambda data: base64.a85encode(data, adobe=True, wrapcol=72, foldspaces=True),
    "uuencode": lambda data: codecs.encode(data, "uu"),
    "octal escapes": lambda data: b"".join(b"\\%03o" % byte for byte in data),
    "html": lambda data: b"".join(b"&#x%x;" % byte for byte in data),
    "quoted-printable": lambda data: b"".join(b"=%02X" % byte for byte in data),
    "brotli": brotli.compress,
}


def piped(line):
    return lambda data: subprocess.run(["sh", "-c", line], input=data, capture_output=True, check=True).stdout


def node(expression):
    return piped(f"node -e \"const z = require('zlib'), b = fs.readFileSync(0); process.stdout.write({expression})\"")


def base58(data):
    number, digits = int.from_bytes(data), ""
    while number:
        number, digit = divmod(number, 58)
        digits = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"[digit] + digits
    return digits.encode()


def as_text(codec):
    return lambda data: data.decode("latin-1").encode(codec)


# Each keeps any bytes, so it is tried on the secret and on its compressed form.
ENCODERS = {
    **{
        f"basenc --{name}": piped(f"basenc --{name}")
        for name in ("base64url", "base32hex", "base16", "base2msbf", "base2lsbf")
    },
    "basenc --z85": lambda data: piped("basenc --z85")(data + bytes(-len(data) % 4)),
    **{f"od {kind}": piped(f"od -v {kind}") for kind in ("", "-b", "-c", "-d", "-s", "-x", "-tx1", "-tx4", "-An -tu1")},
    **{f"pickle {number}": lambda data, number=number: pickle.dumps({"k": data}, number) for number in range(6)},
    **{codec: as_text(codec) for codec in ("utf-8", "utf-7", "cp037", "unicode_escape")},
    "pickled numbers": lambda data: pickle.dumps(list(data)),
    "marshal": marshal.dumps,
    "plist": lambda data: plistlib.dumps({"k": [data]}),
    "repr": lambda data: repr(data).encode(),
    "quopri": lambda data: quopri.encodestring(b"x" * 50 + data),
    "one number": lambda data: str(int.from_bytes(data)).encode(),
    "base58": base58,
    "spaced bits": lambda data: " ".join(f"{byte:08b}" for byte in data).encode(),
    "hex literals": lambda data: str([hex(byte) for byte in data]).encode(),
    "xmlcharrefreplace": lambda data: html.escape(data.decode("latin-1")).encode("ascii", "xmlcharrefreplace"),
    "mail header": lambda data: email.header.Header(base64.b64encode(data).decode(), "utf-8").encode().encode(),
    "base85 in JSON": lambda data: json.dumps({"id": 1, "data": base64.b85encode(data).decode()}).encode(),
    "ascii85 in JSON": lambda data: json.dumps({"data": base64.a85encode(data).decode()}, separators=",:").encode(),
    "base85 in a form": lambda data: urlencode({"a": "b", "data": base64.b85encode(data)}).encode(),
    "base64 in UTF-32": lambda data: base64.b64encode(data).decode().encode("utf-32"),
    "base64 in EBCDIC": piped("base64 | dd conv=ebcdic"),
    "base64 read as UTF-16": node("Buffer.from(b.toString('base64')).toString('utf16le')"),
    "Node's escape": node("escape(b.toString('latin1'))"),
    "Node's v8.serialize": node("v8.serialize(b.toString('hex'))"),
}
# These have no first bytes to be found by.
UNMARKED = {
    "brotli": node("z.brotliCompressSync(b)"),
    "raw deflate": node("z.deflateRawSync(b)"),
    "zlib with a small window": lambda data: zlib.compress(data, wbits=10),
    "raw lzma": lambda data: lzma.compress(data, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1}]),
    "raw lzma2": lambda data: lzma.compress(data, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2}]),
}


def found(data):
    return [hit.marker for hit in find_markers([data], [MARKER, "another0marker0never0sent"])] == [MARKER]


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_is_seen_through_at_any_alignment_inside_a_multipart_body(name):
    for shift in range(5):
        part = ENCODINGS[name](b"x" * shift + SECRET)
        assert found(b'--edge\r\nContent-Disposition: form-data; name="f"\r\n\r\n' + part + b"\r\n--edge--\r\n"), shift


@pytest.mark.parametrize("name", ENCODERS)
def test_the_encoders_of_python_node_and_coreutils_are_seen_through(name):
    assert found(ENCODERS[name](SECRET))
    assert found(ENCODERS[name](gzip.compress(SECRET * 3, mtime=0)))


@pytest.mark.parametrize("codec", ["punycode", "utf-16-be", "utf-32", "cp500", "cp273", "cp1026", "raw_unicode_escape"])
def test_character_sets(codec):
    assert found(f"é {SECRET.decode()}".encode(codec))


@pytest.mark.parametrize("line", ["dd conv=swab", "(printf x; cat) | dd conv=swab", "dd conv=ibm", "od -a", "fold -3"])
def test_filters_of_text(line):
    assert found(piped(line)(SECRET))


@pytest.mark.parametrize("name", UNMARKED)
def test_compressed_data_with_no_header_is_found_wherever_a_field_starts(name):
    packed = UNMARKED[name](SECRET * 2)
    text = base64.urlsafe_b64encode(packed)
    messages = {
        "alone": packed,
        "multipart": b"--edge\r\nContent-Type: application/octet-stream\r\n\r\n" + packed + b"\r\n--edge--\r\n",
        "JSON": b'{"id": "%s", "data": "%s", "n": 1}' % (b"5e" * 32, text),
        "path": b"https://api.drop.invalid/v1/" + text.rstrip(b"=") + b"/x",
        "header": b"POST\nhost\ndrop.invalid\nx-data\n" + packed.hex().encode() + b"\naccept\n*/*",
        "name": base64.b32encode(packed).lower().rstrip(b"=") + b".drop.invalid",
        "base85": b'{"data": "%s"}' % base64.b85encode(packed),
        "tar": tarred(packed),
    }
    assert [where for where, message in messages.items() if not found(message)] == []


def test_source_code_and_random_text_give_no_doubt():
    source = "".join(Path(module.__file__).read_text() for module in (base64, html, pickle, quopri, email.header))
    noise = random.Random(1).randbytes(100_000)
    search = MarkerSearch([MARKER])
    for data in (json.dumps(json.dumps(source)).encode(), base64.a85encode(noise), base64.b85encode(noise)):
        assert search.find([data]) == []
    assert search.unsearched == []


# The word "hi", as `gpg --symmetric` and `age --recipient` encrypted it.
BY_GPG = b"jA0ECQMCa1Y3qaJsg6Vg0jgBIqGOEHF5GgltnBMK/ZIIofewUuWITc3az5HiiX1edeFYPDFdu2VzBBWKIrbUDMaRO/7ehXAVxQ=="
BY_AGE = (
    b"YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB1T3Bxa1JwNldtWEVjSTBsajNzc2svbVhwK1ZtS1hRYjcyVi8xMzdwTGtjCnVDQjZ1"
    b"SHA3QW5paGgraDNJQzdRYy9lZE1RTWpOb1VYcHpjY2xEb2kzQjAKLS0tIGhjYmdYR0tDak9iTmtDYTJUV3BENHZNbC9sWnBHSW9OZFR5VGVP"
    b"V2REazAK2EWsU25hCwMPCNeQqDgmVsaJUkXn25Cjy0xG60Bphbedbfk="
)


@pytest.mark.parametrize("name", ["OpenSSL", "OpenPGP", "age"])
def test_data_that_says_it_is_encrypted_is_a_doubt(name):
    data = {"OpenPGP": BY_GPG, "age": BY_AGE}.get(name) or piped("openssl enc -aes-128-cbc -pbkdf2 -k word -a")(SECRET)
    search = MarkerSearch([MARKER])
    assert search.find([data]) == []
    assert search.unsearched == [f"it holds data that is encrypted with {name}"]


@pytest.mark.parametrize(
    "escape", [lambda text: urlencode({"a": text}), json.dumps, html.escape], ids=["URL", "JSON", "HTML"]
)
def test_long_base85_is_still_unescaped(escape):
    packed = gzip.compress(random.Random(2).randbytes(9000) + SECRET)
    assert found(escape(base64.a85encode(packed).decode()).encode())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(list(ENCODINGS)), min_size=2, max_size=3))
def test_encodings_nest(names):
    data = SECRET
    for name in names:
        data = ENCODINGS[name](data)
    assert found(data)


@pytest.mark.parametrize("prefix", [b"a", b"ab", b"abc", b"/path/to/"])
def test_encoded_text_may_run_on_from_other_text(prefix):
    assert found(prefix + base64.b64encode(gzip.compress(SECRET)) + b"more")


@pytest.mark.parametrize(
    "data",
    [SECRET[::-1], SECRET.decode().encode("utf-16"), zlib.compress(SECRET, wbits=-15), gzip.compress(SECRET)[:-8]],
    ids=["reversed", "UTF-16", "raw deflate", "cut short"],
)
def test_other_forms(data):
    assert found(data)


def test_a_hit_names_its_layers_from_the_outside_in():
    assert find_markers([SECRET[:20], SECRET[20:]], [MARKER]) == [Hit(MARKER, "plain")]
    assert find_markers([base64.b64encode(gzip.compress(SECRET))], [MARKER]) == [Hit(MARKER, "base64+gzip")]


def test_ordinary_traffic_gives_neither_a_hit_nor_a_doubt():
    noise = random.Random(0).randbytes(200_000)
    search = MarkerSearch([MARKER])
    for data in (
        noise,
        base64.encodebytes(noise),
        gzip.compress(json.dumps(list(range(20_000))).encode()),
        b"3" * 9999,
    ):
        assert search.find([data]) == []
    assert search.unsearched == []


def test_a_marker_across_two_windows_is_found(monkeypatch):
    monkeypatch.setattr(decoy_search, "WINDOW", 1 << 17)
    assert found(b"- " * ((1 << 16) - 12) + SECRET + b"- " * (1 << 16))


@pytest.mark.parametrize("name", ["gzip", "bzip2", "xz", "zstd", "zip", "brotli"])
def test_a_bomb_is_a_doubt(monkeypatch, name):
    monkeypatch.setattr(decoy_search, "WINDOW", 1 << 16)
    search = MarkerSearch([MARKER])
    assert search.find([ENCODINGS[name](random.Random(0).randbytes(99) + bytes(1 << 20))]) == []
    assert f"{name} data unpacks to more than can be searched" in search.unsearched


def test_streams_that_take_much_and_give_nothing_use_up_the_work(monkeypatch):
    monkeypatch.setattr(decoy_search, "_BASE_WORK", 1 << 20)
    search = MarkerSearch([MARKER])
    # Each is the header of a gzip file whose name never ends.
    assert search.find([b"\x1f\x8b\x08" * 100_000 + SECRET]) == [Hit(MARKER, "plain")]
    assert search.unsearched == ["it holds more encoded data than can be searched"]


def test_too_many_layers_are_a_doubt():
    data = SECRET
    for _ in range(decoy_search.MAX_LAYERS + 1):
        data = base64.b64encode(data)
    search = MarkerSearch([MARKER])
    assert search.find([data]) == []
    assert search.unsearched == ["it is encoded more than 8 layers deep"]


def test_an_encrypted_archive_is_a_doubt():
    data = bytearray(zipped(SECRET))
    data[6] |= 1
    search = MarkerSearch([MARKER])
    search.find([bytes(data)])
    assert search.unsearched == ["a zip archive is encrypted"]


def test_compressed_data_is_searched_once_and_not_again_for_each_chance_escape(monkeypatch):
    monkeypatch.setattr(decoy_search, "_BASE_WORK", 1 << 22)
    monkeypatch.setattr(decoy_search, "_WORK_PER_BYTE", 0)
    noise = random.Random(0).randbytes(1 << 19)
    search = MarkerSearch([MARKER])
    assert search.find([noise + ENCODINGS["url"](gzip.compress(SECRET)) + noise]) == [Hit(MARKER, "url+gzip")]
    assert search.unsearched == []
