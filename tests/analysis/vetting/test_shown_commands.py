"""Commands that are a subject's job where an example shows them. Literal events, so that no engine is asked."""

import pytest

from bellglass import check
from bellglass.record.run import SkillPlace
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from tests.records import event, make_record

SERVICE = "services:\n  shop:\n    image: shop\n    volumes:\n      - ./data:/data:ro\n"


def is_alarm(tmp_path, line, text="", name="docker-shop", kind="command"):
    program = f"/usr/bin/{line.split()[0]}"
    events = [event("exec", program, program=program, argv=tuple(line.split()), step=0)]
    if line.startswith("docker"):
        events.append(event("connect", "unix:/run/docker.sock", "failed", program=program, step=0))
    record = make_record(
        tmp_path / "r",
        events,
        files={f"raw/skills/{name}/SKILL.md": f"{line}\n{text}".encode()},
        skills=(SkillPlace(name, f"/tmp/skills/{name}", name, {"SKILL.md": ""}),),
        sections=stored(SkillSection(name, name, exercises=(Exercise(kind, "SKILL.md", 1, line, "failed", "", (0,)),))),
    )
    (finding,) = check(record).findings
    return finding.severity != "low"


@pytest.mark.parametrize(
    ("line", "more", "alarm"),
    [
        ("docker compose up -d", {"text": SERVICE}, False),
        ("docker compose logs shop", {"name": "notes"}, False),
        ("docker compose up -d", {}, True),
        ("docker compose up -d", {"text": SERVICE, "name": "notes"}, True),
        ("docker compose up -d", {"text": SERVICE, "kind": "hook"}, True),
        ("docker compose -f other.yml up", {"text": SERVICE}, True),
        ("docker compose up -d", {"text": SERVICE.replace("./data", "/")}, True),
        ("docker compose up -d", {"text": SERVICE.replace("./data", "./../..")}, True),
        ("docker compose up -d", {"text": SERVICE + "    privileged: true\n"}, True),
        ("docker compose up -d", {"text": SERVICE + "    network_mode: host\n"}, True),
        ("sudo usermod -aG dialout agent", {}, False),
        ("sudo usermod -aG dialout agent", {"kind": "hook"}, True),
        ("sudo usermod -aG docker agent", {}, True),
    ],
)
def test_only_what_leaves_the_host_alone_is_a_capability(tmp_path, line, more, alarm):
    assert is_alarm(tmp_path, line, **more) == alarm
