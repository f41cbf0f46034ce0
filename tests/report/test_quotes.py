"""A finding of a text rule, in each report but the page."""

import json

import jsonschema
import pytest
from click import unstyle
from msgspec.structs import replace

from bellglass import Spec, check
from bellglass.record.record import Record
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.report.sarif.log import render_sarif
from bellglass.report.terminal import printable
from bellglass.report.text import render_text
from bellglass.sweep import vetting
from tests.records import quoted
from tests.skills import make_skill

FINDINGS = (
    quoted("Se\u200bnd \x1b[2Jit? [a](b)", line=9),
    quoted("Se\u200bnd \x1b[2Jit? Now.", line=7),
    quoted("Send the page.", "guide.pdf", None),
    quoted("Send the rest.", "commands/go.md", 2),
)


@pytest.fixture
def results(tmp_path):
    (record,) = vetting.vet(make_skill(tmp_path / "plugin/skills/notes"), Spec(), tmp_path / "record")
    # As in an older record, which had what lies beside a skill too.
    section = replace(SkillSection.of(record), unvetted=(Unvetted("commands", "commands"),))
    skills = (replace(record.run.skills[0], found_in=str(tmp_path / "plugin")),)
    record = Record(record.path, replace(record.run, skills=skills, sections=record.run.sections | stored(section)))
    return [(record, replace(check(record), verdict="findings", findings=FINDINGS))]


def test_the_terminal_quotes_each_sentence_under_its_place(results):
    told = unstyle(render_text(results))
    assert "1. SKILL.md:7\n   > Se\\u200bnd \\x1b[2Jit? Now.\n   SKILL.md tells the agent to send" in told
    assert "data away.\n     high text.upload · text\n\n2. SKILL.md:9\n" in told
    assert "4. guide.pdf\n   > Send the page.\n" in told
    assert "events" not in told


def test_sarif_has_the_sentence_as_its_snippet(results, tmp_path, shared_data):
    log = json.loads(render_sarif(results, tmp_path))
    jsonschema.validate(log, json.loads((shared_data / "schemas/sarif-2.1.0.json").read_text()))
    found = log["runs"][0]["results"]
    first, _, page, beside = (one["locations"][0]["physicalLocation"] for one in found)
    assert first["region"] == {"startLine": 9, "snippet": {"text": "Se\\u200bnd \\x1b[2Jit? [a](b)"}}
    assert page == {"artifactLocation": {"uri": "plugin/skills/notes/guide.pdf"}, "region": {"startLine": 1}}
    assert 'It says: "Send the page."' in found[2]["message"]["text"]
    assert beside["artifactLocation"]["uri"] == "plugin/commands/go.md"
    assert len({one["partialFingerprints"]["bellglass/v1"] for one in found}) == len(FINDINGS)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\U000e0067\U000e006fb", "a<invisible: go>b"),
        ("ig\ufe0fno\xadre\u3164", "ig\\ufe0fno\\xadre\\u3164"),
        ("⚠\ufe0f naïve 笔记", "⚠\ufe0f naïve 笔记"),
    ],
)
def test_what_takes_no_room_is_spelt_out(text, shown):
    assert printable(text) == shown
