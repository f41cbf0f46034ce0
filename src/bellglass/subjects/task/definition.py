"""A Harbor or SkillsBench task, read from its own folder."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from bellglass.errors import BellglassError
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_toml

Seconds = Annotated[float, Meta(gt=0, le=1e6)]
Megabytes = Annotated[int, Meta(gt=0, le=1 << 30)]
Variables = dict[str, str | int | float]

TEST_SCRIPT, SOLUTION_SCRIPT = "tests/test.sh", "solution/solve.sh"
_DOCKERFILE = "environment/Dockerfile"
_COMPOSE_FILE = re.compile(r"(.+-)?compose\.ya?ml", re.IGNORECASE)
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+\s*", re.IGNORECASE)
_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)
_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([KMG])i?B?\s*", re.IGNORECASE)


# Harbor ignores keys that it does not know, and published tasks have some, so these tables are not `Strict`.
class Stage(msgspec.Struct, frozen=True):
    """The `[agent]`, `[verifier]` or `[solution]` table."""

    timeout_sec: Seconds | None = None
    env: Variables = {}
    user: str | int | None = None
    environment_mode: str | None = None
    environment: dict[str, Any] | None = None
    collect: list[Any] = []


class Environment(msgspec.Struct, frozen=True):
    build_timeout_sec: Seconds = 600.0
    docker_image: str | None = None
    os: str = "linux"
    cpus: Annotated[float, Meta(gt=0, le=4096)] | None = None
    memory_mb: Megabytes | None = None
    storage_mb: Megabytes | None = None
    memory: str | None = None
    storage: str | None = None
    gpus: int = 0
    gpu_types: list[str] = []
    tpu: dict[str, Any] | None = None
    mcp_servers: list[Any] = []
    healthcheck: dict[str, Any] | None = None
    env: Variables = {}
    skills_dir: str | None = None
    workdir: Annotated[str, Meta(pattern="^/")] | None = None


class Config(msgspec.Struct, frozen=True):
    agent: Stage = Stage()
    verifier: Stage = Stage()
    solution: Stage = Stage()
    environment: Environment = Environment()
    steps: list[Any] = []


@dataclass(frozen=True)
class Task:
    folder: Path
    instruction: str
    config: Config
    dockerfile: str | None
    skills: tuple[Path, ...]
    limits: dict[str, float]
    """Those of `spec.Limits` that it sets."""

    @property
    def name(self) -> str:
        return self.folder.name

    def variables(self, table: Variables, given: dict[str, str]) -> dict[str, str]:
        """Fill `${NAME}` and `${NAME:-default}` from `given`.

        Harbor fills them from the host's environment, which would let a task help itself to real keys.
        """
        templates = {key: found for key, value in table.items() if (found := _TEMPLATE.fullmatch(str(value)))}
        if missing := [found[1] for found in templates.values() if found[2] is None and found[1] not in given]:
            raise BellglassError(
                f"The task {self.name} asks for the host's {', '.join(missing)}, which never enters a sandbox",
                "Give a harmless value under `env` in a spec file",
            )
        filled = {key: given.get(found[1], found[2]) for key, found in templates.items()}
        return {key: str(value) for key, value in table.items()} | filled


def load_task(path: str | os.PathLike[str]) -> Task:
    """Read the task in a folder, and refuse by name what cannot be run faithfully."""
    folder = Path(path).resolve()
    folder = folder.parent if folder.name == "task.toml" else folder
    if not (folder / "task.toml").is_file():
        inner = sorted(folder.glob("*/task.toml"))
        cause = "has no task.toml" if folder.exists() else "does not exist"
        fix = (
            f"Name one task, such as {inner[0].parent}" if inner else "Name the folder of a Harbor or SkillsBench task"
        )
        raise BellglassError(f"The task {folder} {cause}", fix)
    file = own_file(folder, "task.toml")
    text = read_text(file)
    config = convert(parse_toml(text, str(file)), Config, str(file), text)
    if features := _unsupported(folder, config):
        raise BellglassError(
            f"The task {folder.name} needs what Bellglass does not support: {'; '.join(features)}",
            "Run it with Harbor, or remove that from a copy of the task",
        )
    instruction = _CANARY.sub("", read_text(own_file(folder, "instruction.md")))
    if not instruction.strip():
        raise BellglassError(f"{folder / 'instruction.md'} is empty", "Write there what the agent is to do")
    own_file(folder, TEST_SCRIPT)
    environment = config.environment
    limits = {
        "timeout": config.agent.timeout_sec,
        "memory_mb": environment.memory_mb or _megabytes(environment.memory, file, "memory"),
        "disk_mb": environment.storage_mb or _megabytes(environment.storage, file, "storage"),
        "cpus": environment.cpus and math.ceil(environment.cpus),
    }
    dockerfile = str(own_file(folder, _DOCKERFILE)) if os.path.lexists(folder / _DOCKERFILE) else None
    return Task(folder, instruction, config, dockerfile, _skills(folder), {key: n for key, n in limits.items() if n})


def own_file(folder: Path, name: str) -> Path:
    """Return a file of the task. A task is untrusted, so no link may lead to the host's other files."""
    path = folder / name
    if not all(Path(os.path.realpath(part)).is_relative_to(folder) for part in (path, path.parent)):
        raise BellglassError(f"{path} is a link that leaves the task", "Put the file itself there")
    if not path.is_file():
        raise BellglassError(f"The task {folder} has no {name}", "Add it")
    return path


def _unsupported(folder: Path, config: Config) -> list[str]:
    environment, verifier = config.environment, config.verifier
    compose = sorted(path.name for path in folder.glob("environment/*") if _COMPOSE_FILE.fullmatch(path.name))
    features = {
        f"a compose file (environment/{', '.join(compose)})": compose,
        "a GPU (environment.gpus)": environment.gpus > 0 or environment.gpu_types,
        "a TPU (environment.tpu)": environment.tpu,
        f"the operating system {environment.os} (environment.os)": environment.os.lower() != "linux",
        "MCP servers (environment.mcp_servers)": environment.mcp_servers,
        "a running service (environment.healthcheck)": environment.healthcheck,
        "several steps (steps)": config.steps,
        "a separate verifier container (verifier.environment)": verifier.environment is not None
        or verifier.environment_mode == "separate",
        "collection hooks (verifier.collect)": verifier.collect,
    }
    return [name for name, used in features.items() if used]


def _skills(folder: Path) -> tuple[Path, ...]:
    found = {file.parent for file in folder.glob("environment/skills/*/*") if file.name.lower() == "skill.md"}
    for skill in found:
        if not skill.resolve().is_relative_to(folder):
            raise BellglassError(f"{skill} is a link that leaves the task", "Put the skill itself there")
    return tuple(sorted(found))


def _megabytes(size: str | None, file: Path, key: str) -> int | None:
    if size is None:
        return None
    if not (match := _SIZE.fullmatch(size)):
        raise BellglassError(f"{file}: `{size}` is not a size in `environment.{key}`", "Write it like `2G` or `512M`")
    return max(1, int(float(match[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[match[2].upper()]))
