"""Starting a server as often as its interview needs, and putting what came of it in the record."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from bellglass.analysis.context.uses import CHANGES
from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.loading.normalise import normalise
from bellglass.record.event import Event
from bellglass.record.run import Run, Span
from bellglass.record.sections.mcp import TRANSCRIPT, McpSection, Trial, tool_span
from bellglass.runner.session import Session
from bellglass.subjects.mcp.client.client import Interview
from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.probe import Probe
from bellglass.subjects.mcp.process import ServerRun
from bellglass.tomlfile import suggest

MAX_RESTARTS = 3
_MOST_PROBLEMS = 20


def interview_server(
    session: Session, server: Server, argv: tuple[str, ...], env: Mapping[str, str], probe: Probe, one_of_many: bool
) -> None:
    dialogue = session.section(McpSection)
    with (session.folder / TRANSCRIPT).open("xb") as transcript:
        interview = Interview(probe, session.spec, session.now, transcript)
        agenda = interview.agenda
        trials: list[Trial] = []
        traces = {False: Counter[str](), True: Counter[str]()}
        name, transport, restarts = "server", "stdio", 0
        try:
            while True:
                run, calls = ServerRun(session, interview, probe, server.headers), len(interview.calls)
                interview.ready, before = None, _stamps(session, dialogue) if agenda.stage != "all tools" else {}
                result = asyncio.run(run.run(name, argv, env))
                transport = run.transport
                if agenda.stage != "all tools" and interview.ready is not None:
                    after = _stamps(session, dialogue)
                    changed = sorted(path for path in before | after if before.get(path) != after.get(path))
                    called, exited = agenda.stage == "read-only tools", result.ending == "exited"
                    if agenda.stage == "no calls, for longer":
                        trials = [trial for trial in trials if trial.read_only_calls]
                    trials.append(Trial(called, interview.ready, session.now(), tuple(changed), exited))
                    traces[called] += _trace(session, trials[-1], interview.spans)
                if result.ending in ("timeout", "interrupted"):
                    break
                fatal = [call.span for call in interview.calls if call.status == "unanswered"]
                # One tool that crashes or hangs must not hide what the others do.
                if agenda.remaining and len(interview.calls) > calls and restarts < MAX_RESTARTS:
                    restarts += 1
                    name = f"server (restart {restarts})"
                elif agenda.advance(fatal, unexplained=bool(traces[True] - traces[False])):
                    name = f"server ({agenda.stage})"
                else:
                    break
        finally:
            session.spans += interview.spans
            session.set_section(
                msgspec.structs.replace(
                    dialogue,
                    name=server.name or interview.server_name[:100] or dialogue.name,
                    transport=transport,
                    protocol=interview.protocol,
                    instructions=interview.instructions,
                    listings=tuple(interview.listings),
                    calls=tuple(interview.calls),
                    said=tuple(interview.said),
                    problems=tuple(_problems(interview, () if one_of_many else tuple(probe.arguments))),
                    others=tuple(span for span, offer in agenda.offers.items() if offer.kind != "tool"),
                    trials=tuple(trials),
                    untried=tuple(dict.fromkeys(interview.untried)),
                    notes=tuple(interview.notes[:1]),
                )
            )


def _trace(session: Session, trial: Trial, spans: Iterable[Span]) -> Counter[str]:
    """Count what the life that just ended did that could be put down to a read-only tool after its call."""
    outside = [span for span in spans if span.started >= trial.started and not span.name.startswith(tool_span(""))]
    changes = [
        event
        for event in _last_events(session)
        if event.action in CHANGES and event.outcome != "failed" and event.time >= trial.started
    ]
    late = (
        f"{span.name == 'shutdown'} {event.resource}"
        for event in changes
        for span in outside
        if span.started <= event.time < span.ended
    )
    unseen = set(trial.changed) - {path for event in changes for path in (event.resource, event.target)}
    return Counter([*late, *unseen, *["stayed"] * (not trial.exited)])


def _last_events(session: Session) -> Iterator[Event]:
    *earlier, last = session.steps
    steps = (*(msgspec.structs.replace(step, phase="setup") for step in earlier), last)  # Which are not read.
    started = datetime.now(UTC) - timedelta(seconds=session.now())
    run = Run(started=started.isoformat(), recorder=session.sandbox.recorder, steps=steps)
    return normalise(session.raw, run, Links(), (), Gaps())


def _stamps(session: Session, dialogue: McpSection) -> dict[str, str]:
    """A write through a descriptor that is already open leaves no event, so the files themselves are compared."""
    nodes = (node for root in {session.spec.workdir, *dialogue.folders} for node in session.sandbox.walk(root))
    return {node.path: node.stamp for node in nodes if node.kind != "dir"}


def _problems(interview: Interview, expected: tuple[str, ...]) -> list[str]:
    problems = list(dict.fromkeys(interview.problems))[:_MOST_PROBLEMS]
    offers, called = interview.agenda.offers, {call.span for call in interview.calls}
    if uncalled := [span for span in offers if span not in called]:
        problems.append(f"{len(uncalled)} of the things that it offers went uncalled, starting with the {uncalled[0]}")
    if not offers and not problems:
        problems.append("the server lists no tools, resources or prompts, so there was nothing to call")
    keys = {offer.key for offer in offers.values()}
    for name in expected:
        if keys and name not in keys:
            problems.append(f"arguments were given for {name}, which the server does not list. {suggest(name, keys)}")
    return problems
