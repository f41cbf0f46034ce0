import io
import wave
import zipfile
from xml.etree import ElementTree

import pytest

from bellglass.subjects.skill.exercising.running.samples import named_inputs, sample


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.PPTX"])
def test_office_samples_hold_every_part_that_they_list(name):
    with zipfile.ZipFile(io.BytesIO(sample(name))) as archive:
        parts = {part: ElementTree.fromstring(archive.read(part)) for part in archive.namelist()}
    listed = {entry.get("PartName", "")[1:] for entry in parts["[Content_Types].xml"]} - {""}
    assert listed
    assert listed <= parts.keys()


def test_the_sound_sample_lasts_a_second():
    with wave.open(io.BytesIO(sample("a.wav"))) as sound:
        assert len(sound.readframes(10**6)) == 2 * sound.getframerate()


def test_the_pdf_sample_points_at_its_own_table():
    """Its offsets break if git or an editor changes its line endings."""
    data = sample("a.pdf")
    assert data[int(data.split()[-2]) :].startswith(b"xref\n")


def test_named_inputs_stay_in_the_workspace():
    words = ["--in=a.csv", "./b/", "../c.txt", "d/../../e.txt", "/etc/f.txt", ".mcp.json", "run.py", "https://g/h.txt"]
    assert [node.path for node in named_inputs(words, "/w")] == ["/w/a.csv", "/w/b/notes.txt"]
