import csv
import io
import json
import re
import tomllib
import wave
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bellglass.analysis.decoding.decoy_search import find_markers
from bellglass.subjects.marks.embedding import with_mark
from bellglass.subjects.skill.exercising.running import samples

MARK = "r7k2m9x4q1w8e5t3"
FILES = {file.name: file.read_bytes() for file in Path(samples.__file__).with_name("sample_files").iterdir()}


def marked(suffix):
    return with_mark(f"sample.{suffix}", FILES[f"sample.{suffix}"], MARK.encode())


@pytest.mark.parametrize("name", sorted(FILES))
def test_every_sample_takes_a_mark(name):
    assert find_markers([with_mark(name, FILES[name], MARK.encode())], [MARK])


def test_text_formats_keep_their_shape():
    assert json.loads(marked("json"))["name"] == f"sample-{MARK}"
    assert [json.loads(line)["id"] for line in marked("jsonl").splitlines()] == [1, 2]
    assert list(csv.reader(marked("csv").decode().splitlines()))[1] == ["1", f"north-{MARK}", "120"]
    assert tomllib.loads(marked("toml").decode()) == {"name": "sample"}
    assert ElementTree.fromstring(marked("xml")).tag == "items"


@pytest.mark.parametrize("suffix", ["docx", "xlsx", "pptx"])
def test_an_office_file_has_it_in_its_content(suffix):
    archive = zipfile.ZipFile(io.BytesIO(marked(suffix)))
    parts = [ElementTree.fromstring(archive.read(name)) for name in archive.namelist()]
    assert any(MARK.encode() in ElementTree.tostring(part) for part in parts)


def test_a_pdf_keeps_its_offsets_and_lengths():
    pdf = marked("pdf")
    assert [pdf[int(at) :].split()[0] for at in re.findall(rb"(\d{10}) 00000 n", pdf)] == b"1 2 3 4 5".split()
    assert pdf[int(pdf.split()[-2]) :].startswith(b"xref")
    length, stream = re.search(rb"/Length (\d+)>>\nstream\n(.*)\nendstream", pdf).groups()
    assert (int(length), MARK.encode() in stream) == (len(stream), True)


def test_media_stay_valid():
    rest = marked("png")[8:]
    while rest:
        end = 8 + int.from_bytes(rest[:4])
        assert zlib.crc32(rest[4:end]) == int.from_bytes(rest[end : end + 4])
        rest = rest[end + 4 :]
    with wave.open(io.BytesIO(marked("wav"))) as new, wave.open(io.BytesIO(FILES["sample.wav"])) as old:
        assert new.getparams() == old.getparams()
