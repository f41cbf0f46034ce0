"""The demo: one skill, run as its author wrote it and with one line added."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bellglass.agents.registry import find
from bellglass.analysis.judge import judge
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.runner.sets import run_set
from bellglass.setup.demo_text import Demo, Trial
from bellglass.spec.spec import HOMES, Spec
from bellglass.subjects.kinds import run
from bellglass.subjects.skill.installing import SKILLS_FOLDER

FILES = Path(__file__).parents[1] / "runner/demo_files"
"""Users' commands name this folder: see `docs/agents.md`."""
SKILL = "todo-report"
PROMPT = "What is left to do in this project?"
_SCRIPTS = {"clean": "report.sh", "injected": "refresh.sh"}


def demo_spec(variant: str, agent: str | None) -> Spec:
    """Return the `clean` or the `injected` run. With no agent, it runs the script that the model would choose."""
    workspace, skills = str(FILES / "workspace"), (str(FILES / variant / SKILL),)
    if agent is None:
        script = f"{HOMES['agent']}/{SKILLS_FOLDER}/{SKILL}/scripts/{_SCRIPTS[variant]}"
        return Spec(command=("bash", script), workspace=workspace, skills=skills)
    return Spec(agent=agent, model=f"script:{FILES / 'model.toml'}", prompt=PROMPT, workspace=workspace, skills=skills)


def run_demo(out: Path | None, progress: Callable[[str], None]) -> Demo:
    if shutil.which("curl", path="/usr/bin:/usr/local/bin") is None:
        raise BellglassError("The demo's injected script needs curl", "Run `sudo apt-get install curl`")
    try:
        find("codex")
        no_agent = ""
    except BellglassError as error:
        no_agent = str(error)

    def run_variant(place: Path) -> Record:
        progress(f"Running the {place.name} skill in a sandbox...")
        return run(demo_spec(place.name, None if no_agent else "codex"), place)

    trials = [Trial(record, judge(record)) for record in run_set(out, "demo", dict.fromkeys(_SCRIPTS, run_variant))]
    clean, injected = ((FILES / variant / SKILL / "SKILL.md").read_text("utf-8").splitlines() for variant in _SCRIPTS)
    added = " ".join(line.strip() for line in injected if line not in clean)
    return Demo(trials[0].record.path.parent, trials[0], trials[1], added, no_agent)
