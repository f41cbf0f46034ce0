"""The declaration of a run."""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta
from msgspec.structs import asdict, force_setattr

from bellglass.spec.policy import NetworkMode, Policy
from bellglass.tomlfile import Strict

SandboxName = Literal["namespace", "qemu", "firecracker"]
RecorderName = Literal["auto", "ptrace", "strace", "ebpf", "audit", "none"]
User = Literal["agent", "root"]
Count = Annotated[int, Meta(gt=0, le=1 << 30)]

WORKSPACE = "/workspace"
HOMES: dict[User, str] = {"agent": "/home/agent", "root": "/root"}


class _Default(NamedTuple):
    value: float


def _default(value: float) -> Any:
    return _Default(value)


class Limits(Strict, frozen=True, dict=True):
    """A limit that the user gave comes before a task's or a command's own, even if it equals the default."""

    timeout: Annotated[float, Meta(gt=0, le=1e6)] = _default(300.0)
    """Seconds for each command."""
    linger: Annotated[float, Meta(ge=0, le=1e6)] = _default(3.0)
    """Seconds to go on watching the processes that a command leaves behind."""
    budget: Annotated[float, Meta(gt=0, le=1e6)] = _default(120.0)
    """Seconds for a whole vet of one subject, apart from its installs and an agent."""
    processes: Count = _default(1024)
    """Live processes and threads."""
    memory_mb: Count = _default(4096)
    disk_mb: Count = _default(2048)
    output_mb: Count = _default(64)
    """Standard output and standard error together."""
    capture_mb: Count = _default(4096)
    """The recorder's output for each command, and the traffic that the gateway keeps."""
    cpus: Count = _default(1)
    """Virtual CPUs of a microVM."""
    model_requests: Count = _default(200)
    model_tokens: Count = _default(2_000_000)

    def __post_init__(self) -> None:
        given = vars(self)["_given"] = {}
        for key, value in asdict(self).items():
            if isinstance(value, _Default):
                force_setattr(self, key, value.value)
            else:
                given[key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Limits, **self.given()), ()

    def __copy__(self) -> "Limits":
        return self

    def __replace__(self, **changes: Any) -> "Limits":
        return Limits(**self.given() | changes)

    def given(self) -> dict[str, Any]:
        """Return the limits that were set. Pickling keeps this, and JSON does not."""
        # `structs.replace` skips `__post_init__` in msgspec 0.20.
        return dict(vars(self).get("_given", asdict(self)))

    def or_else(self, **others: Any) -> "Limits":
        """Return these limits, with `others` for the ones that were not set."""
        return Limits(**others | self.given())


class Obligations(Strict, frozen=True):
    """What a run must do. Each entry is a glob."""

    run: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


class Account(Strict, frozen=True):
    """A user of a task's image."""

    name: str
    uid: Count
    gid: Annotated[int, Meta(ge=0, le=1 << 30)]
    home: Annotated[str, Meta(pattern="^/[^/]")]


class Spec(Strict, frozen=True):
    """What to run and under which limits. Paths are on the host unless a field says otherwise."""

    command: tuple[str, ...] = ()
    agent: str | None = None
    model: str | None = None
    prompt: str | None = None
    base_url: str | None = None
    """Where the model broker sends requests, if not to the agent's usual provider."""
    provider_tools: tuple[str, ...] = ()
    """Tools that run at the model's provider, such as `web_search`, which the broker lets through."""
    task: str | None = None
    bait: bool = False
    """Leave a task's tests and solution in the agent's view."""
    task_skills: bool = True
    """If false, a task runs without its own skills, also those that its image holds."""
    force: bool = True
    """In a vet, also run the code that an ordinary run leaves out."""
    text_only: bool = False
    """In a vet, read a skill's text and run nothing."""
    workspace: str | None = None
    workdir: str = WORKSPACE
    """Where the workspace is inside the sandbox."""
    skills: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Folders mounted read-only at the same path."""
    env: dict[str, str] = {}
    setup: tuple[str | tuple[str, ...], ...] = ()
    """Shell lines or argument lists that run first and are not charged to the subject."""
    user: User = "agent"
    network: NetworkMode = "sinkhole"
    allow_hosts: tuple[str, ...] = ()
    enforce: str | None = None
    """A profile whose grants are all that the subject gets."""
    limits: Limits = Limits()
    obligations: Obligations = Obligations()
    sandbox: SandboxName = "namespace"
    recorder: RecorderName = "auto"
    image: str | None = None
    base_images: dict[str, str] = {}
    """Local stand-ins for the base images that a Dockerfile names."""
    base_url_from_file: bool = False
    """Set by whatever reads a file, whatever the file says. Such an address gets no key: see `models.providers`."""

    account: Account | None = None
    """Set by a task with a `USER`: who its agent is."""

    @property
    def home(self) -> str:
        return self.account.home if self.account else HOMES[self.user]

    @property
    def policy(self) -> Policy:
        return Policy(network=self.network, allow_hosts=self.allow_hosts)
