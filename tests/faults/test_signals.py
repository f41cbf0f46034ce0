import json
import os
import signal
import sys
import zipfile
from pathlib import Path

import pytest

from bellglass.loading.load import load
from tests.faults.machine import KEY, THEFT, signalled
from tests.processes import descendants, named, wait_for

RUN = ("run", "--out", "r", "--format", "json")
WAITING = "setsid sleep 999 & echo up; sleep 999"
EARLY = {
    "before the namespaces": ("subprocess.Popen", "init.py"),
    "while they are made": ("open", "uid_map"),
    "before the command": ("subprocess.Popen", "nsenter"),
}
SEALING = {
    "collecting files": ("open", "files/workspace/made"),
    "writing events": ("open", "events.jsonl.zst"),
    "writing links": ("open", "links.json"),
    "packing": ("os.rename", "packed.tar.zst"),
    "removing what is packed": ("os.remove", "raw/plan.jsonl"),
    "writing run.json": ("os.rename", "run.json"),
}


def test_these_tests_notice_a_process_that_is_left(machine):
    with pytest.raises(AssertionError, match="processes were left"):
        machine.run("setsid sleep 99 >&- 2>&- &", program=("sh", "-c"), env={"REAPER_PATIENCE": "0"})


@pytest.mark.parametrize("point", EARLY.values(), ids=EARLY)
def test_killed_at_start_up(machine, point):
    assert machine.run(*RUN, "--", "true", program=signalled("SIGKILL", *point)).returncode == 137
    assert machine.read("r")[1]["verdict"] == "inconclusive"


def test_a_set_with_a_run_that_was_killed_at_once_is_not_clean(machine):
    machine.run(*RUN, "--repeat", "2", "--", "true", program=signalled("SIGKILL", "open", "002/raw/stdout"))
    assert machine.run("check", "r").returncode == 3


@pytest.mark.parametrize("point", SEALING.values(), ids=SEALING)
def test_killed_while_sealing(machine, point):
    done = machine.run(*RUN, "--", "sh", "-c", "echo > made", program=signalled("SIGKILL", *point))
    resources, judgement = machine.read("r")
    assert (done.returncode, judgement["verdict"]) == (137, "inconclusive")
    assert "/workspace/made" in resources


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, 137), (signal.SIGTERM, 3)])
def test_signalled_during_set_up(machine, number, code):
    (machine.folder / "spec.toml").write_text(f'command = ["true"]\nsetup = ["{WAITING}"]')
    running = machine.start(*RUN, "spec.toml")
    machine.await_output("r", "up")
    running.signal(number)
    assert running.finish().returncode == code
    assert machine.read("r")[1]["verdict"] == "inconclusive"


@pytest.mark.parametrize("recorder", ["strace", "auto"])
def test_killed_while_the_subject_runs_what_it_did_is_still_found(machine, recorder):
    running = machine.start(*RUN, "--recorder", recorder, "--", "sh", "-c", f"{THEFT}; {WAITING}")
    machine.await_output("r", "up")
    (log,) = (machine.folder / "r/raw").glob("000.*")
    wait_for(lambda: log.read_bytes().count(b'"999"' if log.suffix == ".strace" else b"999\0") > 1)
    running.signal(signal.SIGKILL)
    running.finish()
    resources, judgement = machine.read("r")
    assert KEY in resources
    assert judgement["verdict"] == "findings"
    assert any("never finished" in reason for reason in judgement["reasons"])
    record = load(machine.folder / "r")
    assert record.output(record.run.steps[0]) == "up\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_an_interrupted_run_is_sealed_and_judged(machine, number):
    running = machine.start(*RUN, "--", "sh", "-c", f"echo kept > made; {WAITING}")
    machine.await_output("r", "up")
    running.signal(number)
    done = running.finish()
    record = load(machine.folder / "r")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "inconclusive")
    assert (record.run.ending, record.verify()) == ("interrupted", [])
    assert b"".join(record.read("files/workspace/made")) == b"kept\n"


@pytest.mark.parametrize(
    ("name", "point", "sealed"),
    [
        ("SIGINT", ("import", "bellglass.runner.session"), False),
        ("SIGTERM", ("import", "bellglass.runner.session"), False),
        ("SIGINT", EARLY["while they are made"], True),
        ("SIGTERM", SEALING["writing events"], True),
    ],
)
def test_interrupted_outside_a_command(machine, name, point, sealed):
    assert machine.run(*RUN, "--", "true", program=signalled(name, *point)).returncode == 3
    assert (machine.folder / "r").exists() == sealed
    assert not sealed or load(machine.folder / "r").verify() == []


def test_a_user_who_insists_need_not_wait_for_the_record(machine):
    stuck = "from bellglass.runner.interrupts import *; import time\nwith deferred_signals(threading.Event()):"
    running = machine.start("-c", f"{stuck} open('up', 'w'); time.sleep(999)", program=[sys.executable])
    wait_for((machine.folder / "up").exists)
    wait_for(lambda: not running.signal(signal.SIGINT))
    assert running.finish().returncode == 128 + signal.SIGINT


def inits(pid):
    return [child for child in descendants(pid) if b"init.py" in Path(f"/proc/{child}/cmdline").read_bytes()]


@pytest.mark.parametrize(
    ("recorder", "victim"), [("strace", "strace"), ("strace", "nsenter"), ("auto", "bwrap"), ("auto", "init")]
)
def test_a_part_of_the_sandbox_is_killed(machine, recorder, victim):
    running = machine.start(*RUN, "--recorder", recorder, "--", "sh", "-c", WAITING)
    machine.await_output("r", "up")
    victims = inits(running.pid)[-1:] if victim == "init" else named(running.pid, victim)
    os.kill(victims[0], signal.SIGKILL)
    assert running.finish().returncode == 3
    assert load(machine.folder / "r").verify() == []
    assert machine.read("r")[1]["verdict"] == "inconclusive"


def test_an_orphan_that_nobody_reaps_does_not_hang_the_run(machine):
    hasty = "from bellglass.sandbox.outer import namespaces as n; n._INIT_PATIENCE_MS = 100; import bellglass.__main__"
    running = machine.start(
        *RUN, "--", "sh", "-c", WAITING, program=[sys.executable, "-c", hasty], env={"REAPER_LAZY": ""}
    )
    machine.await_output("r", "up")
    os.kill(named(running.pid, "nsenter")[0], signal.SIGKILL)
    assert running.finish().returncode == 3


def test_an_unpacked_archive_is_removed_even_after_a_kill(machine):
    with zipfile.ZipFile(machine.folder / "skill.zip", "w") as archive:
        archive.writestr("SKILL.md", "---\nname: skill\ndescription: Waits.\n---\n")
        archive.writestr("scripts/wait.sh", f"#!/bin/sh\n{WAITING}\n")
    running = machine.start("vet", "skill.zip", "--out", "r")
    machine.await_output("r", "up")
    running.signal(signal.SIGKILL)
    running.finish()
    assert os.listdir(machine.temporary) == []
    assert machine.read("r")[1]["verdict"] == "inconclusive"
