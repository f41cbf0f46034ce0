"""A spec to a record."""

from collections.abc import Callable
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.runner.sets import run_set
from bellglass.runner.step import Step
from bellglass.spec.spec import Spec
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.installing import install_skill

SKILLS_FOLDER = ".agents/skills"


def run(spec: Spec, out: Path | None = None) -> Record:
    """Run a command, an agent or a task, and record it in the new folder `out`."""
    if spec.task:
        from bellglass.subjects.task.run import run_task

        return run_task(spec, out)
    if spec.agent or spec.model or spec.prompt:
        if spec.command:
            raise BellglassError("Both a command and an agent's settings are given", "Give one or the other")
        from bellglass.subjects.agent.run import run_agent

        return run_agent(spec, out)
    if not spec.command:
        raise BellglassError(
            "There is nothing to run", "Give a command after `--`, an --agent, a --task or a spec file"
        )
    return _run_command(spec, out)


def repeat(spec: Spec, out: Path | None, times: int, progress: Callable[[str], None]) -> list[Record]:
    """Run a spec several times, each in a fresh sandbox, with one record for each under `out`."""

    def once(place: Path) -> Record:
        record = run(spec, place)
        progress(f"Recorded run {int(place.name)} of {times} in {place}")
        return record

    return run_set(out, "set", {f"{number:0{max(3, len(str(times)))}}": once for number in range(1, times + 1)})


def _run_command(spec: Spec, out: Path | None) -> Record:
    with new_session(spec, out) as session:
        for skill in map(Path, spec.skills):
            install_skill(session, skill, f"{spec.home}/{SKILLS_FOLDER}/{skill.resolve().name}")
        session.prepare()
        result = session.run(Step("command", spec.command))
        if result.ending == "unstarted":
            why = session.output(result, "stderr").strip().rpartition(": ")[2]
            raise BellglassError(
                f"Cannot start `{spec.command[0]}` in the sandbox: {why}",
                "The sandbox sees only /usr, the --workspace and each --tool folder: check the name, or add its folder",
            )
    return session.record
