"""Fuzz one group of parsers with atheris. Other options go to libFuzzer, and a FILE is only run again.

Each run goes on from the corpus of the last. It saves one input for each place that fails, and then exits with 1.
"""

import argparse
import importlib
import os
import random
import resource
import sys
import tempfile
from pathlib import Path

import atheris

from fuzz import TARGETS, TEXT_TARGETS
from fuzz.campaign import Campaign
from fuzz.mutation import mutated

parser = argparse.ArgumentParser("python -m fuzz", description=__doc__, allow_abbrev=False)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--seconds", type=float, default=60, help="of CPU, after the corpus is read (default: 60)")
parser.add_argument("--hang", type=float, default=10, help="the CPU seconds that one input may take (default: 10)")
parser.add_argument("--memory", type=int, default=2048, help="in MiB (default: 2048)")
parser.add_argument("--folder", type=Path, default=Path(".fuzz"), help="for the corpus and the faults (default: .fuzz)")
given, options = parser.parse_known_args()

# Node reserves more address space than it uses.
resource.setrlimit(resource.RLIMIT_AS, ((given.memory + 1024) << 20,) * 2)
home = tempfile.TemporaryDirectory()
os.environ["HOME"] = home.name  # A config may name files under `~`.

if files := [Path(option) for option in options if not option.startswith("-")]:
    for file in files:
        importlib.import_module(f"fuzz.{given.target}").feed(file.read_bytes())
    sys.exit()

with atheris.instrument_imports(include=["bellglass", "_bellglass", "h11", "h2", "hpack", "hyperframe", "wsproto"]):
    target = importlib.import_module(f"fuzz.{given.target}")
    campaign = Campaign(target.feed, given.folder / given.target, given.seconds, given.hang)
    seeds = list(target.seeds())
    # What is imported only on first use must be instrumented too.
    for seed in seeds:
        campaign.attempt(seed)


def mutate(data, longest, seed):
    chance = random.Random(seed)
    campaign.start_clock()
    if given.target not in TEXT_TARGETS:
        return atheris.Mutate(data, longest)
    if chance.random() < 0.7 or b"\n" not in data:
        return mutated(data, seeds, chance)[:longest]
    name, _, content = data.partition(b"\n")
    return (name + b"\n" + atheris.Mutate(content, longest))[:longest]


corpus = campaign.folder / "corpus"
corpus.mkdir(exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_bytes(seed)
# libFuzzer's own time limits go by the wall clock, which says little on a busy machine.
limits = [f"-rss_limit_mb={given.memory}", f"-malloc_limit_mb={given.memory}", "-timeout=86400", "-max_len=8192"]
usual = [*limits, "-len_control=0", "-report_slow_units=86400", f"-artifact_prefix={campaign.faults}/"]
atheris.Setup([sys.argv[0], *usual, *options, str(corpus)], campaign.run, custom_mutator=mutate)
atheris.Fuzz()
