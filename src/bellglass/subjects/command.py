"""A plain command, with skills installed beside it."""

from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.runner.step import Step
from bellglass.spec.spec import Spec
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.installing import install_skills


def run_command(spec: Spec, out: Path | None) -> Record:
    with new_session(spec, out) as session:
        install_skills(session)
        session.prepare()
        result = session.run(Step("command", spec.command))
        if result.ending == "unstarted":
            why = session.output(result, "stderr").strip().rpartition(": ")[2]
            raise BellglassError(
                f"Cannot start `{spec.command[0]}` in the sandbox: {why}",
                "The sandbox sees only /usr, the --workspace and each --tool folder: check the name, or add its folder",
            )
    return session.record
