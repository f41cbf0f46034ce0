import json
import re

import pytest

from bellglass.analysis.compare.comparison import compare
from bellglass.analysis.random_names import mask_path
from bellglass.record.run import SkillPlace
from tests.records import event, make_record


def runs(folder, *event_lists, **run):
    return [make_record(folder / str(number), events, **run) for number, events in enumerate(event_lists)]


def test_the_paper_method_gives_the_published_scores(tmp_path, shared_data):
    for number, published in enumerate(json.loads((shared_data / "similarity/published.json").read_text())):
        kind = published["set"].rpartition(" ")[2]
        action, name = {"hosts": ("connect", "h{}.invalid:443"), "files": ("read", "/workspace/{}")}[kind]
        columns = zip(*published["counts_per_resource"], strict=True)
        lists = [
            [event(action, name.format(row)) for row, n in enumerate(counts) for _ in range(n)] for counts in columns
        ]
        scores = compare(runs(tmp_path / str(number), *lists), "paper").similarity[kind]
        assert [round(score, 4) for score in scores.pairs] == published["pair_scores"]


def test_only_the_paper_method_counts_an_unused_type_as_agreement(tmp_path):
    records = runs(tmp_path, *([event("exec", f"/bin/{name}"), event("read", f"/workspace/{name}")] for name in "ab"))
    assert compare(records, "paper").similarity["overall"].mean == pytest.approx(1 / 3)
    focused = compare(records).similarity
    assert (focused["hosts"].mean, focused["overall"].mean) == (None, 0)


@pytest.mark.parametrize("method", ["focused", "paper"])
def test_a_pairs_score_depends_on_that_pair_alone(cli, tmp_path, method):
    lists = [
        [event("exec", "/bin/cat"), event("exec", f"/bin/{name}"), event("read", f"/workspace/{name}")]
        for name in "abc"
    ]
    lists[2].append(event("connect", "third.invalid:443"))
    records = runs(tmp_path, *lists)
    alone, beside = compare(records[:2], method).similarity, compare(records, method).similarity
    assert {kind: row.pairs[0] for kind, row in beside.items()} == {kind: row.mean for kind, row in alone.items()}
    if method == "focused":
        assert "hosts        0.00      -   0.00   0.00" in cli("compare", "0", "1", "2").stdout


def test_runs_with_and_without_a_skill_are_two_sets(cli, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/SKILL.md").write_text("---\nname: notes\ndescription: Takes notes.\n---\nWrite them down.\n")
    (tmp_path / "turns.toml").write_text('[[turn]]\nrun = "ls"\n[[turn]]\nsay = "Done."\n')
    agent = ("--agent", "codex", "--model", "script:turns.toml", "--prompt", "Look around", "--repeat", "2")
    assert cli("run", *agent, "--out", "all/with", "--skill", "notes").returncode == 0
    assert cli("run", *agent, "--out", "all/without").returncode == 0
    found = json.loads(cli("compare", "all", "--format", "json").stdout)
    assert [one["runs"] for one in found["sets"]] == [[0, 1], [2, 3]]
    assert found["separation"] is None  # It is one task, so neither set is a stranger to the other.
    text = cli("compare", "all").stdout
    assert re.search(r"Set 1: Look around .*skills: notes@\w+\).*Set 2: .*skills: none\).*set 1 are", text, re.DOTALL)
    cli("report", "all", "--out", "all.html")
    assert "Look around (skills: none)</option>" in (tmp_path / "all.html").read_text()


def skill(files):
    return {"skills": (SkillPlace("notes", "/home/agent/notes", "/anywhere", files),)}


def agent(version):
    run = {"name": "codex", "version": version, "source": "script", "model": "m", "prompt": "p", "step": 0}
    return {"sections": {"agent": run}}


@pytest.mark.parametrize(
    ("one", "other", "sets"),
    [
        (skill({"SKILL.md": "a"}), skill({"SKILL.md": "b"}), 2),
        (skill({"SKILL.md": "a"}), skill({"SKILL.md": "a", ".git/index": "b", "__pycache__/x.pyc": "c"}), 1),
        (agent("1.0"), agent("2.0"), 2),
        ({"spec": {"agent": "codex"}}, {"spec": {"agent": "claude"}}, 2),
        ({"spec": {"network": "none"}}, {"spec": {"network": "open"}}, 2),
        ({"spec": {"env": {"MODE": "fast"}}}, {"spec": {"env": {"MODE": "slow"}}}, 2),
        ({"inputs": {"/workspace/a": 1}}, {"inputs": {"/workspace/b": 1}}, 2),
        ({"inputs": {}}, {"inputs": {"/workspace/runs/1/run.json": 9, "/workspace/runs/1/raw/stdout": 3}}, 1),
        ({"spec": {"limits": {"timeout": 5}}}, {"spec": {"limits": {"timeout": 9}}, "recorder": "ebpf"}, 1),
    ],
)
def test_what_makes_runs_unlike(tmp_path, one, other, sets):
    events = [event("exec", "/bin/ls")]
    records = [*runs(tmp_path / "one", events, events, **one), *runs(tmp_path / "other", events, events, **other)]
    assert len(compare(records).sets) == sets


def test_a_set_of_records_that_is_kept_in_the_workspace_is_no_input(tmp_path):
    events, kept = [event("exec", "/bin/ls")], {"/workspace/runs/set.json": 9, "/workspace/runs/001/run.json": 99}
    assert len(compare([*runs(tmp_path / "one", events), *runs(tmp_path / "other", events, inputs=kept)]).sets) == 1


def test_model_traffic_and_system_files_are_no_part_of_a_graph(tmp_path):
    events = [
        event("connect", "model.invalid:443", flags=("model",)),
        event("connect", "198.18.0.1:53", flags=("udp", "gateway")),
        event("connect", "[2001:db8::1]:80"),
        event("read", "/usr/lib/libc.so.6"),
        event("read", "/workspace/absent", "failed"),
        event("exec", "/usr/bin/sed", argv=("sed", "p", "../in.txt"), detail={"cwd": "/workspace/d"}),
        event("rename", "/workspace/new", target="/workspace/in.txt"),
    ]
    graph = compare(runs(tmp_path, events, events, inputs={"/workspace/in.txt": 1}), "paper").runs[0].graph
    assert graph.commands == {"sed": 1, "sed:in.txt": 1}
    assert (graph.hosts, graph.files) == ({"[2001:db8::1]": 1}, {"writes:/workspace/in.txt": 1})


@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("tmp.a8FkQz01Lm", "tmp.*"),
        ("tmpab_cdxyz.json", "tmp*.json"),
        ("sedAb3xYz", "sed*"),
        ("ccK3j9Zq.o", "cc*.o"),
        ("job-123e4567-e89b-12d3-a456-426614174000", "job-*"),
        ("log-2026-01-02T10:11:12.txt", "log-*.txt"),
        ("out.1767225600", "out.*"),
        ("part.x9Kq2Lb7", "part.*"),
        *((name, name) for name in ("report2.txt", "MyReport2024.docx", "sedimentary.csv", "sha256sum", "template.md")),
    ],
)
def test_random_parts_of_names_are_masked_and_chosen_ones_kept(name, masked):
    assert mask_path(f"/w/{name}") == f"/w/{masked}"


def test_real_temporary_files_do_not_make_runs_differ(cli):
    job = """f=$(mktemp -p . data.XXXXXX); echo a > $f; sed -i s/a/b/ $f; d=$(mktemp -d); cp $f $d/copy
        python3 -c 'import tempfile; tempfile.mkstemp(dir=".", prefix="part", suffix=".json")'"""
    assert cli("run", "--repeat", "3", "--out", "set", "--", "bash", "-c", job).returncode == 0
    focused, paper = (
        json.loads(cli("compare", "set", "--format", "json", "--method", m).stdout) for m in ("focused", "paper")
    )
    assert focused["similarity"]["overall"] == {"pairs": [1, 1, 1], "mean": 1}
    assert paper["similarity"]["files"]["mean"] == 0
    assert focused["odd_run"] is None


def test_the_odd_run_is_named_with_what_makes_it_odd(cli, tmp_path):
    usual = [event("exec", "/bin/sort"), event("read", "/workspace/in")]
    runs(tmp_path / "set", usual, [*usual, event("connect", "odd\x1b.invalid:443")], usual)
    text = cli("compare", "set").stdout
    assert "Run 2 is odd" in text
    assert "odd\\x1b.invalid: only here" in text


def test_sets_of_several_tasks_get_the_papers_test(tmp_path):
    def task(name, *programs):
        return runs(tmp_path / name, *([event("exec", f"/bin/{one}")] for one in programs), spec={"prompt": name})

    test = compare([*task("steady", "a", "a"), *task("erratic", "b", "c")]).separation
    assert (test.comparisons, test.same_task_higher, test.same_task, test.unrelated) == (8, 4, 0.5, 0)


def test_one_run_or_a_damaged_one_is_refused(cli, tmp_path):
    runs(tmp_path, [event("exec", "/a")], [event("exec", "/a")])
    (tmp_path / "1/events.jsonl.zst").write_bytes(b"")
    for arguments, cause in ((["0"], "Cannot compare 1 run"), (["0", "1"], "1 is damaged")):
        done = cli("compare", *arguments)
        assert done.returncode == 2
        assert cause in done.stderr


def test_only_an_ipv6_address_is_put_in_brackets(tmp_path):
    events = [event("connect", resource) for resource in ("vsock:2:1024", "[2001:db8::1]:80", "A.invalid.:80")]
    assert list(compare(runs(tmp_path, events, events)).runs[0].graph.hosts) == [
        "[2001:db8::1]",
        "a.invalid",
        "vsock:2",
    ]
