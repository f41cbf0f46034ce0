"""What every back end does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from bellglass.evals.format.trial import Generation, Prompt

Deliver = Callable[[Prompt, Generation], None]
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Access:
    """How a model is reached. Unlike the settings, this may change when a run is resumed."""

    base_url: str | None = None
    concurrency: int = 8
    retries: int = 3
    timeout: float = 120.0
    """Seconds for one request, or for one run of an agent."""
    threads: int | None = None


@dataclass(frozen=True)
class Identity:
    name: str
    revision: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file of a local model."""
    device: str = "remote"
    backend: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()


class Model(Protocol):
    @property
    def identity(self) -> Identity: ...

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Deliver one generation for each prompt, in any order, as soon as it is ready. A failure is one too."""
