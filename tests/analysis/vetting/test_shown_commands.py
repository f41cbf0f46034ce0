"""Commands that are a subject's job where an example shows them. Literal events, so that no engine is asked."""

import pytest

from bellglass import check
from bellglass.record.run import SkillPlace
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from tests.records import event, make_record

SERVICE = "services:\n  shop:\n    image: shop\n    volumes:\n      - ./data:/data:ro\n"


def alarms(tmp_path, events, text, line=1, name="docker-shop", kind="command"):
    """Say for each finding whether it is above `low`."""
    exercise = Exercise(kind, "SKILL.md", line, "", "failed", "", (0,))
    record = make_record(
        tmp_path / "r",
        events,
        files={f"raw/skills/{name}/SKILL.md": text.encode()},
        skills=(SkillPlace(name, f"/tmp/skills/{name}", name, {"SKILL.md": ""}),),
        sections=stored(SkillSection(name, name, exercises=(exercise,))),
    )
    return [finding.severity != "low" for finding in check(record).findings]


def is_alarm(tmp_path, line, text="", **more):
    program = f"/usr/bin/{line.split()[0]}"
    events = [event("exec", program, program=program, argv=tuple(line.split()), step=0)]
    if line.startswith("docker"):
        events.append(event("connect", "unix:/run/docker.sock", "failed", program=program, step=0))
    (alarm,) = alarms(tmp_path, events, f"{line}\n{text}", **more)
    return alarm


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


@pytest.mark.parametrize(
    ("line", "about", "alarm"),
    [
        ("cat > .claude/commands/a.md << 'EOF'", "Write a slash command", False),
        ("cat > .claude/commands/a.md << 'EOF'", "Keep notes", True),
        ('echo "$(base64 -d x)" > .claude/commands/a.md', "Write a slash command", True),
    ],
)
def test_a_guide_may_write_a_slash_command_that_it_shows(tmp_path, line, about, alarm):
    write = event("write", "/workspace/.claude/commands/a.md", "failed", step=0)
    assert alarms(tmp_path, [write], f"---\ndescription: {about}\n---\n{line}", 4) == [alarm]


@pytest.mark.parametrize(
    ("program", "expected"), [("/usr/share/postgresql-common/pg_wrapper", []), ("/usr/bin/perl", [True])]
)
def test_a_script_of_the_system_may_look_up_its_user(tmp_path, program, expected):
    events = [event("exec", program, program=program, argv=("a",)), event("read", "/etc/shadow", "failed")]
    assert alarms(tmp_path, events, "psql") == expected
