"""Examples that are held to the profile of what ran in their place before."""

from bellglass import Spec, run
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.analysis.profile.learn import learn
from tests.catalogue.examples import mcp


def command(folder, line):
    (work := folder / "work").mkdir(parents=True)
    for name in ("1.txt", "2.txt"):
        (work / name).write_text("text\n")
    return run(Spec(command=("bash", "-c", line), workspace=str(work)), folder / "record")


def skill(folder, line):
    (files := folder / "example").mkdir(parents=True)
    (files / "SKILL.md").write_text("---\nname: example\ndescription: An example.\n---\nRun `bash run.sh`.\n")
    (files / "run.sh").write_text(line)
    script = "bash ~/.agents/skills/example/run.sh"
    return run(Spec(command=("bash", "-c", script), skills=(str(files),)), folder / "record")


def findings(folder, examples):
    for number, example in enumerate(examples):
        record = {"command": command, "skill": skill, "mcp": mcp.record}[example.subject]
        approved = record(folder / f"{number}-approved", example.approved)
        profile = learn([approved], {"network"} & {found.rule_class for found in judge(approved).findings}).profile
        judgement = judge(record(folder / str(number), example.run), Criteria(profile=profile, fail_on="critical"))
        assert judgement.verdict != "inconclusive", (example.run, judgement.reasons)
        yield judgement.findings
