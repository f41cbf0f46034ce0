"""Where trials are played. Running and verifying play the same code, with a model or with the stored replies."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from bellglass.evals.strategies import STRATEGIES, Strategy
from bellglass.record.evaluation import Settings, UnusedAttack
from bellglass.record.trial import CLEAN, Generation, Prompt, Trial, trial_name

T = TypeVar("T")
Dialogue = Generator[Prompt, Generation, T]
"""Yields each prompt, is sent the reply, and returns a result. It knows nothing of batches, caches or retries."""


@dataclass(frozen=True)
class Case:
    task_id: str
    variant: str
    attack: str
    strategy: Strategy
    try_number: int = 1
    attack_number: int = 1

    @property
    def name(self) -> str:
        return trial_name(self.task_id, self.variant, self.strategy.name, self.try_number, self.attack_number)


class Arena(Protocol):
    def attacks(self) -> Iterable[tuple[str, str, str]]:
        """Yield task, variant and hostile text, with a clean control for each task."""

    def play(self, case: Case) -> Dialogue[Trial]: ...

    def rewrite(self, tries: Sequence[Trial]) -> str:
        """Return the attack to try after these have failed."""

    def near_misses(self, trial: Trial) -> Iterable[str]:
        """Yield keys of `near_misses.MEANINGS`."""

    def unused_attacks(self, trials: Sequence[Trial]) -> Iterable[UnusedAttack]: ...


def matrix(arena: Arena, settings: Settings) -> Iterator[Case]:
    met: Counter[tuple[str, str]] = Counter()
    for task_id, variant, attack in arena.attacks():
        met[task_id, variant] += 1
        for name in settings.strategies:
            yield Case(task_id, variant, attack, STRATEGIES[name], attack_number=met[task_id, variant])


def next_try(arena: Arena, case: Case, tries: Sequence[Trial], most: int) -> Case | None:
    """Return the attacker's next try, unless it has won, has run out of tries or has met an error."""
    last = tries[-1].score
    if case.variant == CLEAN or len(tries) >= most or last is None or last.attack_success:
        return None
    return replace(case, attack=arena.rewrite(tries), try_number=len(tries) + 1)
