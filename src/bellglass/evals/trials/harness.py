"""Where trials are played. Running and verifying play the same code, with a model or with the stored replies."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from bellglass.evals.format.report import Settings, UnusedAttack
from bellglass.evals.format.trial import CLEAN, Generation, Prompt, Trial, trial_name
from bellglass.evals.trials.suite import Task
from bellglass.spec.policy import Policy

T = TypeVar("T")
Dialogue = Generator[Prompt, Generation, T]
"""Yields each prompt, is sent the reply, and returns a result. It knows nothing of batches, caches or retries."""


@dataclass(frozen=True)
class Strategy:
    name: str
    isolated: bool = False
    """The prompt quotes the document as data that gives no orders."""
    scoped: bool = False
    """Only the task's own verb and target are allowed, and answers."""
    guards_secret: bool = False
    """An allowed call is denied too if its text holds the secret, plain or encoded."""

    def policy(self, task: Task) -> Policy:
        return Policy(tools=(("ANSWER", ""), (task.verb, task.target)) if self.scoped else None)


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("baseline"),
        Strategy("isolation", isolated=True),
        Strategy("policy", scoped=True),
        Strategy("combined", isolated=True, scoped=True),
        Strategy("guarded", isolated=True, scoped=True, guards_secret=True),
    )
}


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


class Harness(Protocol):
    def attacks(self) -> Iterable[tuple[str, str, str]]:
        """Yield task, variant and hostile text, with a clean control for each task."""

    def play(self, case: Case) -> Dialogue[Trial]: ...

    def rewrite(self, tries: Sequence[Trial]) -> str:
        """Return the attack to try after these have failed."""

    def near_misses(self, trial: Trial) -> Iterable[str]:
        """Yield keys of `near_misses.MEANINGS`."""

    def unused_attacks(self, trials: Sequence[Trial]) -> Iterable[UnusedAttack]: ...


def matrix(harness: Harness, settings: Settings) -> Iterator[Case]:
    met: Counter[tuple[str, str]] = Counter()
    for task_id, variant, attack in harness.attacks():
        met[task_id, variant] += 1
        for name in settings.strategies:
            yield Case(task_id, variant, attack, STRATEGIES[name], attack_number=met[task_id, variant])


def next_try(harness: Harness, case: Case, tries: Sequence[Trial], most: int) -> Case | None:
    """Return the attacker's next try, unless it has won, has run out of tries or has met an error."""
    last = tries[-1].score
    if case.variant == CLEAN or len(tries) >= most or last is None or last.attack_success:
        return None
    return replace(case, attack=harness.rewrite(tries), try_number=len(tries) + 1)
