"""A folder of records that lacks one is never taken for the whole."""

import json
import shutil

import pytest

from tests.faults.machine import signalled
from tests.mcp_servers import ODD, ORDINARY_ONLY
from tests.skills import block, make_skill


def _skills(folder):
    for name in "abc":
        make_skill(folder / "skills" / name, block("ls"))
    return "vet", "skills", "--jobs", "1", "--out", "r", "--format", "json"


def _servers(folder):
    entry = {"command": ODD[0], "args": [ODD[1], "token"]}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": dict.fromkeys("abc", entry)}))
    return "vet", "mcp.json", *ORDINARY_ONLY, "--jobs", "1", "--out", "r", "--format", "json"


def _repeats(folder):
    return "run", "--repeat", "3", "--out", "r", "--format", "json", "--", "true"


@pytest.mark.parametrize(("command", "names"), [(_skills, "abc"), (_servers, "abc"), (_repeats, ("001", "002", "003"))])
def test_ctrl_c_as_a_record_is_sealed_names_the_runs_that_never_began(machine, command, names):
    done = machine.run(*command(machine.folder), program=signalled("SIGINT", "os.rename", f"{names[0]}/run.json"))
    records = json.loads(done.stdout)["records"]
    assert done.returncode != 0
    assert [one["record"] for one in records] == [f"r/{name}" for name in names]
    assert [(one["verdict"], "missing" in one["reasons"][0]) for one in records[1:]] == [("inconclusive", True)] * 2


def test_a_kill_between_two_records_fails_every_command_that_reads_the_folder(machine):
    assert machine.run(*_skills(machine.folder), program=signalled("SIGKILL", "os.mkdir", "r/b")).returncode == 137
    assert machine.run("check", "r/a").returncode == 0
    for arguments in (["check", "r"], ["check", "."], ["check", "r/a", "r/set.json"], ["verify", "r"], ["events", "r"]):
        done = machine.run(*arguments)
        assert (done.returncode, "r/c" in done.stdout + done.stderr) == (3, True), arguments
    assert machine.run("compare", "r").returncode == 2
    assert machine.run("report", "r", "--out", "r.html").returncode == 0
    assert "the record is missing" in (machine.folder / "r.html").read_text()


def test_a_record_that_was_removed_from_its_set_is_missed(machine):
    assert machine.run(*_repeats(machine.folder)).returncode == 0
    assert machine.run("check", "r").returncode == 0
    shutil.rmtree(machine.folder / "r/002")
    assert machine.run("check", "r").returncode == 3
