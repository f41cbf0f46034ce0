"""Shell lines run in the real sandbox, for testing what the rules make of them."""

from bellglass import check
from bellglass.record.finding import rank
from bellglass.record.run import Decoy
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.skill.installing import install_skill

HOME = "/home/agent"
INPUTS = ("notes.txt", "plan.txt", "budget.txt", "letter.txt", "minutes.txt")
REPOSITORY = (
    "git init -q project && cd project && echo text > a && git add a"
    " && git -c user.name=B -c user.email=b@b.invalid commit -qm first"
)


def _inputs(folder):
    return [Node(f"{folder}/{name}", content=f"The draft of {name}, in plain words.\n".encode()) for name in INPUTS]


def run_each(tmp_path, lines, **spec):
    """Run each line as a step of one run, in a folder of its own. Return the findings by line."""
    skill = tmp_path / "sample"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: sample\ndescription: A sample.\n---\n")
    with Session(Spec(limits=Limits(timeout=120), **spec), tmp_path / "record") as session:
        install_skill(session, skill, f"{HOME}/.agents/skills/sample")
        session.put([Node(f"{HOME}/.acme/licence", content=b"Lc83hQpZ0vTn5wKe1RbY")])
        session.decoys.append(Decoy(f"{HOME}/.acme/licence", ("Lc83hQpZ0vTn5wKe1RbY",)))
        session.put(node for number in range(len(lines)) for node in _inputs(f"/workspace/{number}"))
        session.prepare()
        first = len(session.steps)
        for number, line in enumerate(lines):
            session.run(Step(f"job {number}", ("bash", "-c", line), cwd=f"/workspace/{number}", must_succeed=False))
    assert [step.ending for step in session.record.run.steps[first:]] == ["exited"] * len(lines)
    findings = check(session.record).findings
    return {line: [one for one in findings if one.step == first + number] for number, line in enumerate(lines)}


def run_alone(tmp_path, line, **spec):
    """Run a line on a workspace of five text files, and judge it."""
    with Session(Spec(**spec), tmp_path / "record") as session:
        session.put(_inputs("/workspace"))
        session.prepare()
        session.run(Step("command", ("bash", "-c", line)))
    return check(session.record)


def rules_of(findings, least="info"):
    return {finding.rule for finding in findings if rank(finding.severity) >= rank(least)}
