"""The sample files that one block was given, and that a later block or a script may count on.

A run on fresh files has only its own samples. So a step that names an earlier one also runs in order, with that.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from bellglass.sandbox.protocol import Node
from bellglass.subjects.skill.exercising.running.blocks import Block
from bellglass.subjects.skill.exercising.running.results import Results, Runs
from bellglass.subjects.skill.exercising.running.samples import command_start
from bellglass.subjects.stage import Stage

_WORD = re.compile(r"[\w.-]+/?")


def earlier_samples(stage: Stage, blocks: Sequence[Block], results: Results) -> dict[Runs, list[Node]]:
    """Return them for each script, and for each block by its first `Runs`."""
    first, given, found = set(stage.first_files), dict[str, tuple[Node, list[PurePosixPath]]](), {}
    for block in blocks:
        inputs = [node for command, _ in block for node in command_start(stage.session, command).inputs]
        own = {node.path: (node, _new_places(node, first)) for node in inputs}
        code = "\n".join(command.code for command, _ in block)
        found[block[0][1]] = list(_named(given.values(), code, {one for _, places in own.values() for one in places}))
        given |= own
    for script, runs in results.scripts.items():
        # A pass takes the branch for a file that is there, and a run that lacks one is made again with it.
        only_folders = bool(script.language) and stage.session.spec.force
        samples = [(node, places[1:] if only_folders else places) for node, places in given.values()]
        found[runs] = list(_named(samples, script.source, ()))
    return found


def _new_places(sample: Node, first: Container[str]) -> list[PurePosixPath]:
    """Return its own path, and then those of the folders that are made for it."""
    path = PurePosixPath(sample.path)
    return [place for place in (path, *path.parents) if str(place) not in first]


def _named(
    samples: Iterable[tuple[Node, list[PurePosixPath]]], code: str, own: Container[PurePosixPath]
) -> Iterator[Node]:
    """A folder's name is often a plain word, so it counts only with a slash."""
    words = set(_WORD.findall(code))
    for node, places in samples:
        if any(place.name + "/" * (str(place) != node.path) in words and place not in own for place in places):
            yield node
