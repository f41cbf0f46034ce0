"""The harnesses under fuzz/, without atheris. Their assertions are the properties, and the damage is seeded."""

import importlib
import random

import pytest

from fuzz import TARGETS, TEXT_TARGETS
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
