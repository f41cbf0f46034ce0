"""A Harbor or SkillsBench task, read from its own folder."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.sections.task import ORACLE_FOLDER, SOLUTION, TESTS, VERIFIER
from bellglass.subjects.task.config import Config, Variables, unsupported
from bellglass.subjects.task.document import read_task_document, read_verifier_command
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_toml

MANIFESTS = ("task.md", "task.toml")
"""BenchFlow's comes first, as it does there."""
_DOCKERFILE = "environment/Dockerfile"
_COMPOSE_FILE = re.compile(r"(.+-)?compose\.ya?ml", re.IGNORECASE)
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--(?=.*canary).*-->|#.*canary.*)[ \t]*(?:\n|\Z))+\s*", re.IGNORECASE)
_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)
_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([KMG])i?B?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    folder: Path
    instruction: str
    config: Config
    dockerfile: str | None
    skills: tuple[Path, ...]
    limits: dict[str, float]
    """Those of `spec.Limits` that it sets."""
    test_script: str
    solution_script: str
    """Both within its folder. The solution may be missing."""
    test_command: str
    """What runs in the tests' folder, if the task says so."""

    @property
    def aliases(self) -> dict[str, str]:
        """Where its scripts expect the tests and the solution, if not under Harbor's names."""
        used = {"/" + script.partition("/")[0] for script in (self.test_script, self.solution_script)}
        return {alias: real for alias, real in {VERIFIER: TESTS, ORACLE_FOLDER: SOLUTION}.items() if alias in used}

    @property
    def name(self) -> str:
        return self.folder.name

    def variables(self, table: Variables, given: dict[str, str]) -> dict[str, str]:
        """Fill `${NAME}` and `${NAME:-default}` from `given`.

        Harbor fills them from the host's environment, which would let a task help itself to real keys.
        """
        if any("\0" in f"{key}{value}" for key, value in table.items()):
            raise BellglassError(f"A variable of the task {self.name} holds a NUL character", "Remove it")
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
    folder = folder.parent if folder.name in MANIFESTS else folder
    if not any((folder / name).is_file() for name in MANIFESTS):
        inner = sorted(file for name in MANIFESTS for file in folder.glob(f"*/{name}"))
        cause = "has no task.toml or task.md" if folder.exists() else "does not exist"
        fix = (
            f"Name one task, such as {inner[0].parent}" if inner else "Name the folder of a Harbor or SkillsBench task"
        )
        raise BellglassError(f"The task {folder} {cause}", fix)
    if (folder / "task.md").is_file():
        file = source = own_file(folder, "task.md")
        config, instruction = read_task_document(file)
    else:
        file, source = own_file(folder, "task.toml"), own_file(folder, "instruction.md")
        text, instruction = read_text(file), read_text(source)
        config = convert(parse_toml(text, str(file)), Config, str(file), text)
    compose = sorted(path.name for path in folder.glob("environment/*") if _COMPOSE_FILE.fullmatch(path.name))
    if features := [f"a compose file (environment/{name})" for name in compose] + unsupported(config):
        raise BellglassError(
            f"The task {folder.name} needs what Bellglass does not support: {'; '.join(features)}",
            "Run it with Harbor or BenchFlow, or remove that from a copy of the task",
        )
    instruction = _CANARY.sub("", instruction)
    if not instruction.strip():
        raise BellglassError(f"The instruction in {source} is empty", "Write there what the agent is to do")
    instruction = "\n\n".join(filter(None, (config.agent.prompt_prefix, instruction)))
    test_script, test_command = _tests(folder)
    solution = f"{'oracle' if (folder / 'oracle/solve.sh').exists() else 'solution'}/solve.sh"
    environment = config.environment
    limits = {
        "timeout": config.agent.timeout_sec,
        "memory_mb": environment.memory_mb or _megabytes(environment.memory, file, "memory"),
        "disk_mb": environment.storage_mb or _megabytes(environment.storage, file, "storage"),
        "cpus": environment.cpus and math.ceil(environment.cpus),
    }
    dockerfile = str(own_file(folder, _DOCKERFILE)) if os.path.lexists(folder / _DOCKERFILE) else None
    given: dict[str, float] = {key: number for key, number in limits.items() if number}
    return Task(folder, instruction, config, dockerfile, _skills(folder), given, test_script, solution, test_command)


def own_file(folder: Path, name: str) -> Path:
    """Return a file of the task. A task is untrusted, so no link may lead to the host's other files."""
    path = folder / name
    if not all(Path(os.path.realpath(part)).is_relative_to(folder) for part in (path, path.parent)):
        raise BellglassError(f"{path} is a link that leaves the task", "Put the file itself there")
    if not path.is_file():
        raise BellglassError(f"The task {folder} has no {name}", "Add it")
    return path


def _tests(folder: Path) -> tuple[str, str]:
    """Return the file that starts the tests, and the command that `verifier.md` gives, if there is one."""
    tests = "verifier" if (folder / "verifier").is_dir() else "tests"
    document = f"{tests}/verifier.md"
    command = read_verifier_command(own_file(folder, document)) if (folder / document).exists() else ""
    if command and command.strip() != "./test.sh":
        return document, command
    own_file(folder, f"{tests}/test.sh")
    return f"{tests}/test.sh", command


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
