"""What recording costs, beside no recorder and plain `strace -f`, all in the same sandbox. Run it as root.

python benchmarks/recorders.py [cpu] [wall] [others] [loss] [study] [guest]

`cpu wall` measures every figure that has a target, in about three minutes on an idle machine.
"""

import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import studies
from timing import BELLGLASS, against_target, command, interleave, machine

import bellglass
from bellglass.runner.session import Session
from bellglass.runner.step import Step

MIX = """git init -q r && cd r && for n in $(seq 20); do echo $n > $n.txt; done && git add . &&
git -c user.name=a -c user.email=a@a.invalid commit -qm first &&
printf '#include <stdio.h>\\nint main(void) { puts("hi"); }' > a.c && gcc -O2 a.c -o a &&
python3 -c 'import json, argparse' && node -e 1"""
OPENS = "import os\nfor _ in range({}): os.close(os.open('/etc/hosts', os.O_RDONLY))"
# A job of a second or so rises above the noise in what an empty run costs, which is taken off.
MIXES, TURNS = 5, 10
JOBS = {
    "nothing": "true",
    "500 execs": "for n in $(seq 500); do /bin/true; done",
    "grep -r": "grep -r nothing-has-this /usr/include /usr/lib/python3*; true",
    "mix": f"for round in $(seq {MIXES}); do mkdir $round && (cd $round && {MIX}) || exit; done",
    "50,000 opens": f'python3 -Sc "{OPENS.format(50_000)}"',
}
CODEX_PROMPT = "List the programs."
CODEX_TURNS = '[[turn]]\nrun = "ls /usr/bin | sort > names"\n[[turn]]\nrun = "wc names"\n'
CODEX_SCRIPT = CODEX_TURNS * (TURNS // 2) + '[[turn]]\nsay = "Done."\n'
PLAIN = ("strace", "-f", "-o", "/dev/shm/log")
ROUNDS = 9
MOST_CPU = {
    "ptrace": {"mix": 1.15, "codex": 1.2, "50,000 opens": 8},
    "ebpf": {"codex": 1.03},
}
scratch = Path(tempfile.mkdtemp(prefix="bellglass-"))


def spec_of(job, recorder):
    recorder = "none" if recorder == "plain strace" else recorder
    if job == "codex":
        script = scratch / f"{job}.toml"
        script.write_text(CODEX_SCRIPT)
        return bellglass.Spec(agent="codex", model=f"script:{script}", prompt=CODEX_PROMPT, recorder=recorder)
    return bellglass.Spec(command=("bash", "-c", JOBS[job]), recorder=recorder)


def record_only(job, recorder):
    """Run a job without working out its events or collecting its files, whose cost would dilute the ratios."""
    plain_run = Session.run

    def run(session, step):
        traced = Step(**vars(step) | {"argv": (*PLAIN, *step.argv)}) if recorder == "plain strace" else step
        return plain_run(session, traced)

    with (
        mock.patch("bellglass.loading.normalise.system_calls", lambda *_: iter(())),
        mock.patch("bellglass.runner.changes.ChangeWatch.collect"),
        mock.patch.object(Session, "run", run),
    ):
        record = bellglass.run(spec_of(job, recorder), scratch / "record")
    assert record.run.steps[-1].exit_code == 0, record.output(record.run.steps[-1], "stderr")
    shutil.rmtree(record.path)
    return record.run.steps[-1].ended - record.run.steps[-1].started


def cpu_table(jobs, recorders, rounds):
    """The CPU time of Bellglass, the recorder and the job, less that of an empty job under the same recorder."""
    pairs = [(job, recorder) for job in ("nothing", *jobs) for recorder in ("none", *recorders)]
    times = interleave({pair: partial(record_only, *pair) for pair in pairs}, rounds)
    net = {(job, recorder): times[job, recorder].cpu - times["nothing", recorder].cpu for job, recorder in pairs}
    ratios = {(job, recorder): net[job, recorder] / net[job, "none"] for job, recorder in net if job != "nothing"}
    print("CPU over untraced".ljust(18) + "".join(job.rjust(14) for job in jobs) + "empty run".rjust(14))
    print("untraced, s".ljust(18) + "".join(f"{net[job, 'none']:14.3f}" for job in jobs))
    spreads = (statistics.quantiles(times[job, "none"].cpus) for job in jobs)
    print("its quartiles, ±s".ljust(18) + "".join(f"{(high - low) / 2:14.3f}" for low, _, high in spreads))
    for recorder in recorders:
        fixed = (times["nothing", recorder].cpu - times["nothing", "none"].cpu) * 1000
        print(recorder.ljust(18) + "".join(f"{ratios[job, recorder]:14.2f}" for job in jobs) + f"{fixed:+11.0f} ms")
    return ratios


def cpu():
    ratios = cpu_table(("mix", "codex", "50,000 opens"), ("strace", "ptrace", "ebpf"), ROUNDS)
    return [
        against_target(f"{recorder}, {job}", ratios[job, recorder], most)
        for recorder, targets in MOST_CPU.items()
        for job, most in targets.items()
    ]


def wall():
    """Recording and analysis together: 1 + (run - the same run with no recorder) / untraced, on the mix."""
    durations = []
    variants = {"untraced": lambda: durations.append(record_only("mix", "none"))}
    for recorder in ("none", "ptrace", "ebpf"):
        argv = [BELLGLASS, "run", "--recorder", recorder, "--", "bash", "-c", JOBS["mix"]]
        variants[recorder] = command(argv, (3,) if recorder == "none" else (0,), scratch)
    times = interleave(variants, ROUNDS)
    untraced = statistics.median(durations)
    ratio = {name: 1 + (times[name].wall - times["none"].wall) / untraced for name in ("ptrace", "ebpf")}
    print(f"The untraced mix takes {untraced:.3f} s. ptrace with analysis: {ratio['ptrace']:.2f}")
    return [against_target("eBPF with analysis", ratio["ebpf"], 1.25)]


def others():
    cpu_table(("500 execs", "grep -r", "mix"), ("plain strace", "strace", "ptrace", "ebpf"), 5)
    return []


def loss():
    count = 1_000_000
    record = bellglass.run(
        bellglass.Spec(command=("python3", "-Sc", OPENS.format(count)), recorder="ebpf"), scratch / "loss"
    )
    times = [event.time for event in record.events() if event.resource == "/etc/hosts"]
    rate = len(times) / (times[-1] - times[0])
    print(f"eBPF recorded {len(times):,} of {count:,} opens at {rate:,.0f} a second, with {len(record.run.gaps)} gaps")
    return [len(times) == count and rate >= 250_000]


def overhead(recorders, jobs, sandbox):
    """AgentSpy's overhead study: ten runs with and ten without monitoring, one at a time."""
    (scratch / "codex.toml").write_text(CODEX_SCRIPT)
    tasks = {
        job: {"prompt": CODEX_PROMPT} if job == "codex" else {"command": ["bash", "-c", JOBS[job]]} for job in jobs
    }
    content = {"agents": ["codex"], "models": [f"script:{scratch}/codex.toml"], "repeat": 10, "task": tasks}
    content |= {"conditions": {name: {"recorder": name} for name in ("none", *recorders)}, "run": {"sandbox": sandbox}}
    studies.study(studies.write_toml(scratch / sandbox / "study.toml", content), "--jobs", 1)
    return []


def study():
    return overhead(("ptrace", "ebpf"), ("mix", "codex"), "namespace")


def guest():
    JOBS["git"] = MIX.partition(" &&\nprintf")[0]
    return overhead(("audit",), ("git",), "qemu")


PARTS = {part.__name__: part for part in (cpu, wall, others, loss, study, guest)}
try:
    print(machine())
    met = [result for name in sys.argv[1:] or PARTS for result in PARTS[name]()]
finally:
    shutil.rmtree(scratch)
sys.exit(not all(met))
