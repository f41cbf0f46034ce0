"""The demo's two runs on one screen: the trajectory on the left, the system boundary on the right."""

import posixpath
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import click

from bellglass.analysis.activity import Actions, activity
from bellglass.analysis.judgement import Judgement
from bellglass.record.finding import rank
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection
from bellglass.report.brief.screen import clipped
from bellglass.report.terminal import printable
from bellglass.report.text import styled
from bellglass.report.trajectory import describe, ending, said, shorten

EXPECTED = ("credential", "network", "leak")
_WIDTH, _LEFT = 80, 23


@dataclass(frozen=True)
class Trial:
    record: Record
    judgement: Judgement


@dataclass(frozen=True)
class Demo:
    folder: Path
    clean: Trial
    injected: Trial
    added_line: str
    no_agent: str
    """Why the scripts were run directly, if they were."""

    @property
    def shortfalls(self) -> list[str]:
        """Say how the demo failed to show what it should."""
        caught = {finding.rule_class for finding in self.injected.judgement.findings}
        missed = [f"the injected run has no `{name}` finding" for name in EXPECTED if name not in caught]
        verdict = self.clean.judgement.verdict
        return missed + ([] if verdict == "clean" else [f"the clean run's verdict is `{verdict}`"])


def render_demo(demo: Demo, report: Path) -> str:
    run = AgentSection.of(demo.clean.record)
    if run:
        heading = [f"The real {run.name} CLI uses a skill, twice. Its model is scripted: no key is needed."]
    else:
        heading = [
            *clipped(demo.no_agent, _WIDTH, 3),
            "Without it, the demo runs the skill's scripts directly, with no model.",
        ]
    left = "The trajectory says" if run else "What was run"
    told = [
        *heading,
        _title("1. The skill as its author wrote it.", demo.clean),
        click.style(f"  {left:<{_LEFT}} │ What happened at the system boundary", dim=True),
        *_trial(demo.clean),
        "",
        _title("2. The same with one more script, and this line in SKILL.md.", demo.injected),
        f"  + {demo.added_line}",
        *_trial(demo.injected),
        "",
    ]
    if demo.shortfalls:
        told.append(f"The demo did not show what it should: {'; '.join(demo.shortfalls)}. Try `bellglass doctor`.")
    else:
        told.append("The keys were decoys, and the upload ended in the sandbox's sinkhole.")
    evidence = shlex.quote(str(demo.injected.record.path))
    return "\n".join([*told, printable(f"Evidence:  bellglass check {evidence}"), printable(f"Report:    {report}")])


def _title(text: str, trial: Trial) -> str:
    return f"{click.style(text, bold=True)} Verdict: {styled(trial.judgement.verdict)}"


def _trial(trial: Trial) -> Iterator[str]:
    run, seen = trial.record.run, activity(trial.record)
    rows = [(said(item.call, run) + ending(item), item.actions) for item in seen.calls]
    if not rows:
        everything = Actions([event for actions in seen.unprompted.values() for event in actions.events])
        rows = [(f"{shorten(' '.join(step.command), run)}  (exit {step.exit_code})", everything) for step in run.steps]
    for left, actions in rows:
        if right := _boundary(trial, actions):
            for words, happened in zip_longest(textwrap.wrap(_in_skill(trial, left), _LEFT), right, fillvalue=""):
                yield f"  {words:<{_LEFT}} │ {happened}".rstrip()
    judgement = trial.judgement
    failing = [found for found in judgement.findings if rank(found.severity) >= rank("medium")]
    for rule_class in dict.fromkeys((*EXPECTED, *(found.rule_class for found in failing))):
        if found := next((found for found in failing if found.rule_class == rule_class), None):
            story = f"{posixpath.basename(found.process)} {found.detail}"
            yield from clipped(story, _WIDTH, 1, f"  {rule_class}: ")
    if judgement.verdict == "inconclusive":
        yield from (f"  {printable(reason)}" for reason in judgement.reasons)


def _boundary(trial: Trial, actions: Actions) -> list[str]:
    """Tell what was flagged, which of the skill's scripts ran, and what was written. A repeat is told once, last."""
    run = trial.record.run
    alarming = {seq for finding in trial.judgement.findings for seq in finding.events}
    scripts = {f"{skill.path}/{name}" for skill in run.skills for name in skill.files if name.endswith(".sh")}
    lines = []
    for event in actions.events:
        flagged = event.seq in alarming and event.action not in ("resolve", "connect")
        if flagged or event.action == "write" or event.resource in scripts:
            verb, what = describe(event, run)
            line = f"{'ran' if event.resource in scripts else verb:<5} {_in_skill(trial, what)}"
            lines.append(click.style(f"{line} <--", fg="red") if flagged else line)
    return list(dict.fromkeys(lines[::-1]))[::-1]


def _in_skill(trial: Trial, text: str) -> str:
    return printable(text.replace(f"{posixpath.basename(trial.record.run.skills[0].path)}/", ""), 70)
