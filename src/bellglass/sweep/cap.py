"""A cap on the tokens that all the runs of a folder may use.

It covers superseded records too, and cached tokens count a tenth. A run starts only when its own `limits.model_tokens`
fits beside those of the runs under way, and otherwise runs alone on what is left. So a lower limit keeps runs side by
side near the cap.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from bellglass.gateway.model_service.service import CACHED_PER_TOKEN
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection
from bellglass.spec.spec import Limits
from bellglass.sweep.jobs import Job, Result
from bellglass.sweep.ledger import open_sealed

NOT_RUN = Result("error", "not run: the token cap was reached")


class TokenCap:
    """A run starts once its own limit fits beside those of the runs under way, or else alone, on what is left."""

    def __init__(self, most: int, records: Path) -> None:
        # Records that were superseded were paid for too.
        self._left = most - sum(_spent(open_sealed(folder)) for folder in records.iterdir())
        self._lent = 0
        self._changed = threading.Condition()

    @property
    def is_reached(self) -> bool:
        return self._left <= 0

    def spend(self, execute: Callable[[Job, Path], Result], job: Job, out: Path) -> Result:
        if not job.spec.model:
            return execute(job, out)
        limits = job.spec.limits
        with self._changed:
            self._changed.wait_for(lambda: not self._lent or self._lent + limits.model_tokens <= self._left)
            if self.is_reached:
                return NOT_RUN
            share = min(limits.model_tokens, self._left)
            self._lent += share
        try:
            lowered = Limits(**limits.given() | {"model_tokens": share})
            return execute(replace(job, spec=replace(job.spec, limits=lowered)), out)
        finally:
            with self._changed:
                self._lent -= share
                self._changed.notify_all()
                record = open_sealed(out)
                self._left = 0 if record and was_cut_short(job, record) else self._left - _spent(record)


def was_cut_short(job: Job, record: Record) -> bool:
    """Say whether a run was stopped by the cap, and not by a limit of its own."""
    is_lowered = record.run.spec.get("limits", {}).get("model_tokens", 0) < job.spec.limits.model_tokens
    return is_lowered and any(event.action == "limit" and event.resource == "model_tokens" for event in record.events())


def _spent(record: Record | None) -> int:
    """Count as `limits.model_tokens` does."""
    agent = record and AgentSection.of(record)
    return agent.tokens - agent.cached_tokens + agent.cached_tokens // CACHED_PER_TOKEN if agent else 0
