"""Not yet rewritten: all of it counts as missed."""

from collections.abc import Iterable, Iterator, Sequence

from bellglass.sandbox.protocol import Node
from bellglass.subjects.forcing.language import Pass, Rewritten, Setting, Source, Start, unparsed


def rewrite(source: Source, number: int) -> Rewritten:
    return unparsed(source, "its language cannot be rewritten")


def runtime(setting: Setting) -> Iterable[Node]:
    return ()


def passes(starts: Sequence[Start], setting: Setting) -> Iterator[Pass]:
    return iter(())
