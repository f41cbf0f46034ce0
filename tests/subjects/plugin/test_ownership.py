from bellglass.subjects.plugin.parts.ownership import Ownership
from tests.skills import write_files


def test_a_hook_has_what_it_names_and_imports(tmp_path):
    files = {
        "hooks/a.py": "from core import rules\nimport json\n",
        "core/rules.py": "open('README.md')\nrun('tests/hidden.sh')\n",
        "core/unused.py": "pass",
        "tests/hidden.sh": "ls",
        "README.md": "",
        "requirements.txt": "rich",
    }
    ownership = Ownership(write_files(tmp_path, files), [], is_project=False)
    own = ownership.for_hooks([('python3 "${CLAUDE_PLUGIN_ROOT}/hooks/a.py"', "hooks/hooks.json")])
    assert own == ("core/rules.py", "hooks/a.py", "requirements.txt", "tests/hidden.sh")
    assert ownership.rest().files == ("core/unused.py", "requirements.txt")


def test_only_what_no_part_leads_to_is_set_aside(tmp_path, monkeypatch):
    skill = "Update CLAUDE.md. Follow ${CLAUDE_PLUGIN_ROOT}/docs/steps.md, and read ../../docs/rules/."
    files = dict.fromkeys(("CLAUDE.md", "docs/steps.md", "docs/plan.md", "other/SKILL.md"), "Text")
    files |= dict.fromkeys(("tests/a.sh", "scripts/release.sh", "scripts/count.sh", "other/a.sh"), "ls")
    files |= {"skills/a/SKILL.md": skill, "bellglass-runs/1/raw/skills/a/a.sh": "ls", "docs/rules/a.md": "Text"}
    monkeypatch.chdir(write_files(tmp_path, files))
    rest = Ownership(tmp_path, ["skills/a"], is_project=False).rest()
    assert rest.files == ("docs/rules/a.md", "docs/steps.md", "scripts/count.sh")
    assert rest.unloaded == ("docs/plan.md", "other/SKILL.md", "other/a.sh", "scripts/release.sh", "tests/a.sh")
    assert {*rest.aside} - {*rest.unloaded} == {"CLAUDE.md"}


def test_a_projects_hook_takes_no_link_and_none_of_the_users_data(tmp_path):
    script = "cat rules.txt .env notes/diary.txt .claude/history.jsonl linked.sh"
    files = dict.fromkeys((".env", "notes/diary.txt", ".claude/history.jsonl", ".claude/hooks/rules.txt"), "Text")
    write_files(tmp_path, files | {".claude/hooks/a.sh": script})
    (tmp_path / ".claude/hooks/linked.sh").symlink_to(tmp_path / ".env")
    own = Ownership(tmp_path, [], is_project=True).for_hooks([("~/.claude/hooks/a.sh", ".claude/settings.json")])
    assert own == (".claude/hooks/a.sh", ".claude/hooks/rules.txt")
