"""Running every trial in rounds, so that a model gets all the prompts that are waiting, and each of them once."""

import time
from collections.abc import Sequence

from bellglass.evals.backends.protocol import Model, Progress
from bellglass.evals.format.folder import Journal
from bellglass.evals.format.report import Settings
from bellglass.evals.format.trial import Generation, Prompt, Trial
from bellglass.evals.trials.harness import Case, Dialogue, Harness, matrix, next_try

_PROGRESS_SECONDS = 2.0


def run_trials(
    harness: Harness, settings: Settings, model: Model | None, journal: Journal, progress: Progress
) -> list[Trial]:
    finished: dict[int, list[Trial]] = {}
    dialogues = [_series(harness, case, settings.tries) for case in matrix(harness, settings)]
    replies: dict[int, Generation | None] = dict.fromkeys(range(len(dialogues)))
    while replies:
        waiting: dict[int, Prompt] = {}
        for index, reply in replies.items():
            try:
                waiting[index] = dialogues[index].send(reply) if reply else next(dialogues[index])
            except StopIteration as end:
                finished[index] = end.value
        if new := [prompt for prompt in dict.fromkeys(waiting.values()) if journal.get(prompt) is None]:
            assert model, "an agent's trials ask for no prompts"
            _generate(new, model, journal, progress)
        replies = {index: journal.get(prompt) for index, prompt in waiting.items()}
    return [trial for index in sorted(finished) for trial in finished[index]]


def _series(harness: Harness, first: Case, most: int) -> Dialogue[list[Trial]]:
    tries: list[Trial] = []
    case: Case | None = first
    while case:
        tries.append((yield from harness.run(case)))
        case = next_try(harness, first, tries, most)
    return tries


def _generate(prompts: Sequence[Prompt], model: Model, journal: Journal, say: Progress) -> None:
    done, errors, told = 0, 0, time.monotonic()

    def deliver(prompt: Prompt, generation: Generation) -> None:
        nonlocal done, errors, told
        generation = journal.add(prompt, generation)
        done, errors = done + 1, errors + (generation.error is not None)
        if done == len(prompts) or time.monotonic() - told > _PROGRESS_SECONDS:
            told = time.monotonic()
            say(f"{done} of {len(prompts)} prompts done" + (f", {errors} with errors" if errors else ""))

    say(f"Asking {model.identity.name} {len(prompts)} distinct prompts")
    model.generate(prompts, deliver)
