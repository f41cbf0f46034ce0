"""The harnesses under fuzz/, without atheris. Their assertions are the properties, and the damage is seeded."""

import importlib
import json
import random
import signal
import subprocess
import sys

import pytest

from fuzz import TARGETS, TEXT_TARGETS
from fuzz.inputs import ROOT
from fuzz.mutation import mutated


def damaged(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 4)):
        at, source = chance.randrange(1, len(data) + 1), chance.randrange(len(seed))
        choices = [b"", chance.randbytes(1), b"\xff" * 8, b"9" * 30, seed[source : source + chance.randrange(40)]]
        new = chance.choice(choices)
        data[at : at + chance.choice([0, 1, len(new)])] = new
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_parse_and_damaged_ones_break_nothing(name):
    target = importlib.import_module(f"fuzz.{name}")
    seeds = [seed for seed in target.seeds() if target.feed(seed)]
    assert len(seeds) >= 3
    chance = random.Random(1729)
    for _ in range(150):
        seed = chance.choice(seeds)
        target.feed(mutated(seed, seeds, chance)[:2048] if name in TEXT_TARGETS else damaged(seed, chance))


CAMPAIGN = """
import itertools, pathlib, sys
from fuzz.campaign import Campaign

def feed(data):
    while data == b"hang":
        pass
    if data == b"network":
        sys.audit("socket.connect")
    assert not data.startswith(b"bad")

campaign = Campaign(feed, pathlib.Path(sys.argv[1]), seconds=0.05, hang=0.2)
for data in (b"hang", b"network", b"bad and long", b"bad"):
    campaign.run(data)
campaign.start_clock()
for data in itertools.repeat(b"good"):
    campaign.run(data)
"""


def test_a_run_goes_on_after_each_fault_and_keeps_its_shortest_input(tmp_path):
    done = subprocess.run([sys.executable, "-c", CAMPAIGN, tmp_path], cwd=ROOT, capture_output=True, check=False)
    kept = [(tmp_path / "faults" / name).read_bytes() for name in json.loads(done.stdout)["faults"]]
    assert (done.returncode, sorted(kept)) == (1, [b"bad", b"hang", b"network"])
    assert not list(tmp_path.glob("faults/running-*"))


def test_a_loop_in_c_ends_the_run_and_leaves_its_input(tmp_path):
    code = CAMPAIGN.replace("        pass", "        sum(itertools.repeat(0))").replace("hang=0.2", "hang=0.05")
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, capture_output=True, check=False)
    left = [file.read_bytes() for file in tmp_path.glob("faults/running-*")]
    assert (done.returncode, left) == (-signal.SIGVTALRM, [b"hang"])
