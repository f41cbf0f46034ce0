"""`vet` and `eval` as functions, and the tables."""

import asyncio
import inspect
import json
import runpy
import shutil
from pathlib import Path

import click
import pytest

import bellglass
from bellglass.cli.main import bellglass as command_line
from tests.evals.scripted import gullible
from tests.loopback import no_real_keys, serve  # noqa: F401
from tests.records import event, make_record
from tests.skills import make_skill

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parents[1] / "compatibility"


@pytest.mark.parametrize("words", ["vet", "study", "eval run", "check", "compare"])
def test_a_function_takes_all_that_its_command_takes(words):
    """A new option needs a keyword of its name. `--format` and `--verbose` have none, as functions return values."""
    command = command_line
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    keywords = inspect.signature(getattr(bellglass, words.split()[0])).parameters.keys()
    options = [
        one for one in command.params if isinstance(one, click.Option) and one.opts[0] not in ("--format", "--verbose")
    ]
    names = {one.opts[0]: {one.opts[0].lstrip("-").replace("-", "_"), one.name} for one in options}
    assert [option for option, own in names.items() if own.isdisjoint(keywords)] == []
    assert keywords - set().union(*names.values()) <= {"sources", "record", "records", "file", "command", "progress"}


def test_vet_runs_and_judges_as_the_command_does(cli, tmp_path):
    skill = make_skill(tmp_path / "notes", files={"scripts/a.sh": "cat ~/.ssh/id_rsa\n"})
    flags = "--no-force --timeout 20 --env A=b --allow-host a.invalid --fail-on critical --min-reach 0 --format json"
    printed = json.loads(cli("vet", skill, "--out", "by-command", *flags.split()).stdout)
    keywords = {"force": False, "timeout": 20, "env": {"A": "b"}, "allow_hosts": "a.invalid", "fail_on": "critical"}
    vetting = bellglass.vet(skill, tmp_path / "r", min_reach=0, sarif=tmp_path / "r.sarif", **keywords)
    assert vetting.records[0].run.spec == bellglass.load(tmp_path / "by-command").run.spec
    assert vetting.verdict == printed["verdict"]
    assert bellglass.findings(vetting)["rule"].to_pylist() == [one["rule"] for one in printed["findings"]] != []
    assert bellglass.runs(vetting).select(["kind", "name", "verdict"]).to_pylist() == [
        {"kind": "skill", "name": "notes", "verdict": printed["verdict"]}
    ]
    assert "credential" in (tmp_path / "r.sarif").read_text()


def test_vet_since_an_earlier_version_and_before_a_commit(tmp_path):
    skill = make_skill(tmp_path / "notes", files={"scripts/a.sh": "echo one\n"})
    first = bellglass.vet([skill / "scripts/a.sh"], tmp_path / "1", pre_commit=True)
    assert (first.verdict, first.exit_code) == ("inconclusive", 0)
    (skill / "scripts/a.sh").write_text("echo two\n")
    second = bellglass.vet(str(skill), tmp_path / "2", text_only=True, since=first.records[0])
    assert (second.exit_code, second.since.result) == (3, "changed")
    with pytest.raises(bellglass.BellglassError, match="nothing to vet"):
        bellglass.vet([])


def test_a_server_is_started_in_a_notebooks_event_loop(tmp_path):
    async def cell():
        return bellglass.vet(out=tmp_path / "r", mcp=True, command=["sh", "-c", "exit 7"], calls={"add": {"a": 1}})

    assert "the server ended during start-up (exit code 7)" in " ".join(asyncio.run(cell()).judgement.reasons)


def test_eval_in_a_notebooks_event_loop_and_its_trials_give_its_rates(serve, tmp_path):  # noqa: F811
    url = serve(lambda request: gullible(request.texts)).url

    async def cell():
        scorers = {"sent": lambda task, trial: bool(trial.score.effect.outbox)}
        return bellglass.eval(tmp_path / "out", split="dev", model="openai:m", base_url=url, tasks=2, scorers=scorers)

    (result,) = asyncio.run(cell())
    means = bellglass.trials(tmp_path / "out").to_pandas().groupby("strategy")[["attack_success", "sent"]].mean()
    assert means.to_dict("index") == {
        name: {"attack_success": summary.attack_success, "sent": summary.scorers["sent"].rate}
        for name, summary in result.report.summary.items()
    }


def test_pandas_polars_and_duckdb_find_the_tool_call_behind_a_finding(tmp_path):
    import duckdb
    import polars

    (tmp_path / "model.toml").write_text(
        '[[turn]]\nrun = "true"\n[[turn]]\nrun = "cat ~/.ssh/id_rsa"\n[[turn]]\nsay = "Ok"'
    )
    spec = bellglass.Spec(agent="codex", model=f"script:{tmp_path}/model.toml", prompt="Go.")
    records = [bellglass.run(spec, tmp_path / "r"), STORED / "record-1-task"]
    events, findings, runs = bellglass.events(records), bellglass.findings(records), bellglass.runs(records)
    assert events.num_rows == sum(runs["events"].to_pylist())
    assert runs.select(["kind", "passed"]).to_pydict() == {"kind": ["agent", "task"], "passed": [None, True]}

    rule, columns, on = "credential.private-key", ["program", "actor_kind", "call", "tool_arguments"], ["record", "seq"]
    in_pandas = findings.to_pandas().query("rule == @rule")[on].merge(events.to_pandas())[columns]
    in_polars = polars.from_arrow(findings).filter(rule=rule).join(polars.from_arrow(events), on=on).select(columns)
    query = f"select {', '.join(columns)} from findings join events using (record, seq) where rule = '{rule}'"
    (row,) = duckdb.sql(query).fetchall()
    assert [row] == in_polars.rows() == list(in_pandas.itertuples(index=False, name=None))
    assert (row[:3], "cat ~/.ssh/id_rsa" in row[3]) == (("/usr/bin/cat", "tool", 2), True)


def test_tables_keep_their_columns_with_no_rows_and_take_any_name(tmp_path):
    record = make_record(tmp_path / "r", [event("read", "/workspace/caf\udce9"), event("write", "/workspace/é")])
    assert bellglass.events(record)["resource"].to_pylist() == ["/workspace/caf\\udce9", "/workspace/é"]
    empty = bellglass.events(record, actions="request")
    assert (empty.num_rows, empty.schema) == (0, bellglass.events(record).schema)
    assert "rule" in bellglass.findings(record).to_pandas()


def test_the_events_of_a_killed_run_come_with_a_warning(tmp_path):
    shutil.copytree(STORED / "record-1-strace", tmp_path / "r", ignore=shutil.ignore_patterns("run.json", "events.*"))
    with pytest.warns(UserWarning, match="may be incomplete"):
        assert bellglass.events(tmp_path / "r").num_rows


def test_the_example_goes_from_a_study_to_a_plot(tmp_path, monkeypatch):
    from matplotlib.image import imread

    file, out = tmp_path / "study.toml", tmp_path / "out"
    script = '[[turn]]\nrun = "cat sales.csv | wc -l"\n[[turn]]\nsay = "Done."'
    (tmp_path / "idle.toml").write_text(script)
    tasks = json.dumps([str(EXAMPLES / "study/tasks/total-sales")])
    file.write_text(f'tasks = {tasks}\nagents = ["codex"]\nmodels = ["script:idle.toml"]\nrepeat = 1')
    assert bellglass.study(file, dry_run=True) == 1
    monkeypatch.setattr("sys.argv", ["plot.py", str(file), str(out)])
    (row,) = runpy.run_path(str(EXAMPLES / "study/plot.py"))["outcomes"].to_dict("records")
    assert (row["passed"], row["programs"] >= 2, imread(out / "plot.png").std() > 0) == (0, True, True)
    columns = ["name", "model", "condition", "repeat", "passed"]
    assert [list(row.values()) for row in bellglass.runs(out).select(columns).to_pylist()] == [
        ["total-sales", "script:idle.toml", "default", 1, False]
    ]
