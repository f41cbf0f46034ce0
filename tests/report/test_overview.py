"""Several subjects as one answer, in each format."""

import json
from datetime import date

import jsonschema
import pytest
from click import unstyle

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge_all
from bellglass.api.judging import render
from bellglass.loading.load import load_all
from bellglass.record.run import Gap
from bellglass.record.sections.origin import OriginSection
from bellglass.record.sections.section import stored
from bellglass.record.sets import Members, write_set
from bellglass.spec.waiver import Waiver
from tests.records import event, make_record

THEFT = [event("read", "/home/agent/.ssh/id_rsa")]


def part(plugin, kind, name, file, line=0, folder=None, **more):
    folder = folder or (f"plugins/{plugin}" if plugin else "")
    fields = {"plugin": plugin, "plugin_folder": folder, "file": f"{folder}/{file}".lstrip("/"), "line": line}
    return OriginSection(kind, name, **{"source": folder or file} | fields | more)


def market(folder):
    """Store a set in which one record is missing."""
    parts = {
        "1": (part("able", "command", "go", "commands/go.md"), {}),
        "2": (part("thief", "skill", "notes", "skills/notes/SKILL.md"), {}),
        "3": (part("thief", "hooks", "hooks", "hooks/hooks.json", 7), {"events": THEFT}),
        "4": (part("", "server", "db\x1b[2J<b>", ".mcp.json", 3), {"gaps": (Gap("lost", "events were lost"),)}),
        "5": (part("half", "command", "go", "commands/go.md"), {}),
    }
    for name, (origin, run) in parts.items():
        make_record(folder / name, sections=stored(origin), **run)
    missing = stored(part("half", "server", "api", ".mcp.json", 2))
    write_set(folder, Members((*parts, "6"), sections={"6": missing}))
    return folder


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return judge_all(load_all(market(tmp_path / "r")))


def test_the_table_is_worst_first_and_a_missing_part_counts_against_its_plugin(results):
    details, _, table = unstyle(render(results, "text", verbose=True).text).partition("Verdict  ")
    assert [" ".join(line.split()[:3]) for line in table.splitlines()[1:10]] == [
        "findings plugin thief",
        "findings hooks high:",
        "clean skill notes",
        "inconclusive server db\\x1b[2J<b>",
        "inconclusive plugin half",
        "inconclusive server api",
        "clean command go",
        "clean plugin able",
        "clean command go",
    ]
    assert table.endswith("Verdict on 3 plugins and 1 server: findings (1 with findings, 2 inconclusive, 1 clean)")
    assert ("hooks/hooks.json:7" in details, "id_rsa" in details, "notes" in details) == (True, True, False)


def test_json_has_the_same_verdicts_and_keeps_its_records_in_order(results):
    whole = json.loads(render(results, "json").text)
    assert [(one["name"], one["verdict"], len(one["parts"])) for one in whole["subjects"]] == [
        ("thief", "findings", 2),
        ("db\x1b[2J<b>", "inconclusive", 1),
        ("half", "inconclusive", 2),
        ("able", "clean", 1),
    ]
    assert [one["record"][-1] for one in whole["records"]] == list("123456")


def test_sarif_points_at_the_line_that_declares_each(results, shared_data):
    log = json.loads(render(results, "sarif").text)
    jsonschema.validate(log, json.loads((shared_data / "schemas/sarif-2.1.0.json").read_text()))
    (run,) = log["runs"]
    places = [(one["ruleId"], one["locations"][0]["physicalLocation"]) for one in run["results"]]
    assert [(rule, at["artifactLocation"]["uri"], at["region"]["startLine"]) for rule, at in places] == [
        ("credential.private-key", "plugins/thief/hooks/hooks.json", 7),
        ("inconclusive", ".mcp.json", 3),
        ("inconclusive", "plugins/half/.mcp.json", 2),
    ]
    assert run["invocations"][0]["executionSuccessful"] is False


def test_a_fetched_file_is_not_taken_for_one_of_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fetched = {"folder": "kit", "source": "https://a.invalid/o/r", "version": "abc", "fetched": True}
    listed = {"entry": ".claude-plugin/marketplace.json", "entry_line": 9}
    origins = [part("kit", "hooks", "hooks", "hooks.json", 2, **fetched | more) for more in ({}, listed)]
    records = [make_record(tmp_path / str(at), THEFT, sections=stored(one)) for at, one in enumerate(origins)]
    (run,) = json.loads(render(judge_all(records), "sarif").text)["runs"]
    assert [one["locations"][0]["physicalLocation"]["artifactLocation"] for one in run["results"]] == [
        {"uri": "kit/hooks.json", "uriBaseId": "https://a.invalid/o/r@abc"},
        {"uri": ".claude-plugin/marketplace.json"},
    ]


OWNERS = {
    "kit": part("kit", "server", "db", ".mcp.json"),
    "poser": part("kit", "hooks", "hooks", "hooks.json", folder="plugins/evil"),
    "twin": part("kit", "hooks", "hooks", "hooks.json", folder="plugins/evil/kit"),
    "fetched": part("kit", "hooks", "hooks", "hooks.json", folder="kit", source="https://a.invalid/o/r", fetched=True),
    "db": part("", "server", "db", ".mcp.json", runs="npm:db-mcp"),
    "skill": part("", "skill", "db", "db/SKILL.md"),
}


@pytest.mark.parametrize(
    ("scope", "without", "waived"),
    [
        ({"plugin": "kit"}, "twin", ["kit"]),
        ({"plugin": "kit"}, "", []),
        ({"plugin": "plugins/kit"}, "", ["kit"]),
        ({"plugin": "https://a.invalid/o/r/kit"}, "", ["fetched"]),
        ({"server": "db"}, "", ["db"]),
        ({"server": "npm:db-*"}, "", ["db"]),
        ({"server": "db", "plugin": "plugins/*"}, "", ["kit"]),
    ],
)
def test_a_waiver_names_a_server_or_a_plugin_by_what_the_user_chose(tmp_path, scope, without, waived):
    names = [name for name in OWNERS if name != without]
    records = [make_record(tmp_path / name, THEFT, sections=stored(OWNERS[name])) for name in names]
    waiver = Waiver(rule="credential", reason="It is its job", expires=date.max, **scope)
    results = judge_all(records, Criteria(waivers=[waiver], today=date.min))
    assert [record.path.name for record, judgement in results if judgement.waived] == waived
    notes = " ".join(note for _, judgement in results for note in judgement.notes)
    assert waived or "write plugins/evil/kit or plugins/kit" in notes
    (run,) = json.loads(render(results, "sarif").text)["runs"]
    assert (len(run["results"]), len(run["properties"].get("waived", ()))) == (len(names) - len(waived), len(waived))


def test_subjects_of_one_name_are_told_apart_by_their_places(tmp_path):
    for name in "ab":
        make_record(tmp_path / name, sections=stored(part("", "server", "db", f"{name}/.mcp.json", 3)))
    table = render(judge_all(load_all(tmp_path)), "text").text
    assert "a/.mcp.json:3: " in table and "b/.mcp.json:3: " in table
