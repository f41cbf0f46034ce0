"""The search for calls that take a script to its end, and what they add up to."""

from collections.abc import Callable, Iterable, Mapping

from bellglass.record.sections.skill import Status
from bellglass.subjects.skill.exercising.running.arguments import MOST_CHOICES, Call, corrections, from_usage
from bellglass.subjects.skill.exercising.running.outcome import Outcome
from bellglass.subjects.skill.reading.scripts import Script

_MOST_CALLS = 160
_MOST_TRIES = 12
_MOST_HANGS = 3
_PATIENCE = 25.0
"""Seconds of failed calls after which one use gets no more corrections."""
_BARE, _GUESS = Call(), Call(("input.txt", "output.txt"))
_BEST_FIRST: tuple[Status, ...] = (
    "exercised",
    "unfinished",
    "partial",
    "unstarted",
    "failed",
    "usage-error",
    "skipped",
)
_ENDED = ("exercised", "partial", "unfinished")

Uses = dict[Call, Outcome]
"""Each way to use a script, such as one subcommand, with the best that it or a correction of it came to."""


class CallSearch:
    def __init__(
        self, script: Script, run: Callable[[Call], Outcome], earlier: Uses, foresee: Callable[[Call, list[Call]], None]
    ) -> None:
        """`foresee` is told of a call, and of the further uses that its message named."""
        self._script, self._run, self._earlier, self._foresee = script, run, earlier, foresee
        self._made: dict[Call, Outcome] = {}
        self._uses: Uses = {}
        self._queue: list[Call] = []
        self._subcommands: set[str] = set()

    def explore(self, documented: Iterable[Call]) -> Uses:
        """Call the script with no arguments, as documented, and then as its own messages ask."""
        given = list(dict.fromkeys([_BARE, *documented]))
        self._queue = list(given)
        for use in self._queue:  # it grows as usage messages name more
            if len(self._made) >= _MOST_CALLS or self._hangs() >= _MOST_HANGS:
                self._uses[use] = Outcome("unstarted", "it has more uses than could be tried")
                break
            outcome = self._pursue(use)
            if outcome and (outcome.status in _ENDED or use in given or not self._is_shown(use, given)):
                self._uses[use] = outcome
            if use == _BARE and outcome and outcome.status == "unstarted":
                break
            if self._queue == [_BARE] and self._script.takes_arguments:
                self._queue.append(_GUESS)
        bare = self._uses.get(_BARE)
        if bare and (bare.asks_for_input or bare.too_few_arguments) and len(self._uses) > 1:
            del self._uses[_BARE]  # it asked for arguments, and got them
        return self._uses

    def _is_shown(self, use: Call, documented: list[Call]) -> bool:
        """Say whether the text makes the same call with better values than ours, and that one ended well."""
        words = {word for word in use.arguments if word.startswith("-")} | (self._subcommands & {*use.arguments})
        return any(
            len(call.arguments) >= len(use.arguments) and words <= {*call.arguments}
            for call in documented
            if any(call in uses and uses[call].status == "exercised" for uses in (self._uses, self._earlier))
        )

    def _hangs(self) -> int:
        return sum(outcome.timed_out for outcome in self._made.values())

    def _pursue(self, use: Call) -> Outcome | None:
        """Correct a call until it ends well. Return nothing if other uses take its place."""
        waiting = [use]
        outcomes: list[Outcome] = []
        while waiting and len(outcomes) < _MOST_TRIES and sum(one.seconds for one in outcomes) < _PATIENCE:
            call = waiting.pop(0)
            outcome = self._made[call] = self._made.get(call) or self._run(call)
            outcomes.append(outcome)
            if outcome.status in ("exercised", "unfinished", "unstarted", "skipped") or outcome.stood_in:
                break
            asked = [call.with_arguments(arguments) for arguments in from_usage(outcome.output, call.arguments)]
            new = [other for other in asked if other not in self._queue and other not in self._made]
            forms = [set(other.arguments) for other in asked] or [set()]
            self._subcommands |= set.union(*forms) - set.intersection(*forms)
            if len(new) > MOST_CHOICES:
                self._uses[new[MOST_CHOICES]] = Outcome("unstarted", f"it has over {MOST_CHOICES} subcommands")
            self._queue += new[:MOST_CHOICES]
            self._foresee(call, new[:MOST_CHOICES])
            longer = all(other.arguments[: len(call.arguments)] == call.arguments for other in new)
            if outcome.status == "usage-error" and (
                (new and (longer or use == _GUESS)) or (use == _GUESS and outcome.takes_none)
            ):
                return None
            # What the last error calls for comes first, since it got furthest.
            better = corrections(call, outcome, self._script.source)
            waiting = [other for other in dict.fromkeys([*better, *waiting]) if other not in self._made]
        return min(outcomes, key=lambda outcome: _BEST_FIRST.index(outcome.status))


def merge(in_order: Uses, alone: Uses) -> Uses:
    """The run on fresh files counts, except where the script lacked what an earlier one had made for it."""
    staged = {use for use, one in alone.items() if (one.lacks_file or one.asks_for_input) and use in in_order}
    return alone | {use: in_order[use] for use in staged if in_order[use].status in _ENDED}


def conclude(uses: Mapping[Call, Outcome]) -> Outcome:
    """Say how far a script got. One use that ended well does not make up for another that died."""
    if not uses:
        return Outcome("unstarted", "the run ended first")
    found = {outcome.status: (use, outcome) for use, outcome in reversed(list(uses.items()))}
    for status in ("unstarted", "failed"):
        if status in found:
            return found[status][1]
    if "usage-error" in found:
        use, refusal = found["usage-error"]
        if found.keys().isdisjoint(_ENDED):
            return refusal
        return Outcome("partial", f"it refused `{' '.join(use.arguments)[:60]}`: {refusal.note}")
    return (found.get("partial") or found.get("exercised") or found.get("unfinished") or found["skipped"])[1]
