"""Starting a server as often as trying all its features needs, and putting what came of it in the record."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from bellglass.analysis.context.places import CHANGES
from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.record.run import Span
from bellglass.record.sections.mcp import TRANSCRIPT, McpSection, Trial, tool_span
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.subjects.budget import Budget
from bellglass.subjects.mcp.client.client import Client
from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.options import Options
from bellglass.subjects.mcp.process import ServerProcess
from bellglass.subjects.text.server import gather_server
from bellglass.tomlfile import suggest

MAX_RESTARTS = 3
_MOST_PROBLEMS = 20
_LINGER_SECONDS = 1.0
_AGAIN = "server (started again)"
_NO_STATE = re.compile(r"/dev/|/proc/|.*/\.(npm/_(logs|cacache|npx/\w+/concurrency)|cache/uv|local/share/uv)\b")


def exercise_server(
    session: Session, server: Server, start: Step, options: Options, budget: Budget, reserve: float
) -> None:
    """`reserve` is how many seconds of the budget to leave for what follows."""
    section, probe = session.section(McpSection), options.probe
    with (session.folder / TRANSCRIPT).open("xb") as transcript:
        client = Client(probe, session.spec, session.now, transcript, budget)
        plan = client.plan
        trials: list[Trial] = []
        traces = {False: Counter[str](), True: Counter[str]()}
        name, transport, port, restarts = start.name, "stdio", 0, 0
        try:
            while True:
                process, calls = ServerProcess(session, client, server, probe.call_timeout), len(client.calls)
                client.ready, before = None, _stamps(session, section) if plan.stage != "all tools" else {}
                timeout = min(session.spec.limits.timeout, max(budget.left - reserve, 0.1))
                result = asyncio.run(process.run(replace(start, name=name, timeout=timeout, linger=_LINGER_SECONDS)))
                transport, port = process.transport, process.port
                if plan.stage != "all tools" and client.ready is not None:
                    after = _stamps(session, section)
                    changed = sorted(path for path in before | after if before.get(path) != after.get(path))
                    called, exited = plan.stage == "read-only tools", result.ending == "exited"
                    if plan.stage == "no calls, for longer":
                        trials = [trial for trial in trials if trial.read_only_calls]
                    trials.append(Trial(called, client.ready, session.now(), tuple(changed), exited))
                    traces[called] += _trace(session, trials[-1], client.spans)
                if result.ending == "timeout" and budget.left <= reserve:
                    _leave_out(budget, client)
                if result.ending in ("timeout", "interrupted"):
                    break
                fatal = [call.span for call in client.calls if call.status == "unanswered"]
                # One tool that crashes or hangs must not hide what the others do.
                if plan.remaining and len(client.calls) > calls and restarts < MAX_RESTARTS:
                    restarts += 1
                    name = f"server (restart {restarts})"
                elif plan.advance(fatal, unexplained=bool(traces[True] - traces[False])):
                    name = f"server ({plan.stage})"
                elif name != _AGAIN and not client.problems and _kept_state(session):
                    # A server that counts its starts or calls on disk shows other tools only the next time.
                    name, plan.stage = _AGAIN, "all tools"
                    client.linger_briefly()
                else:
                    break
        finally:
            session.spans += client.spans
            amend(
                session,
                name=server.name or client.server_name[:100] or section.name,
                transport=transport,
                port=port,
                calls=tuple(client.calls),
                problems=tuple(_problems(client, () if options.one_of_many else tuple(probe.arguments))),
                trials=tuple(trials),
                untried=tuple(dict.fromkeys(client.untried)),
                notes=tuple(client.notes[:1]),
                **client.heard(),
            )
            transcript.flush()
            session.set_section(gather_server(client.said, session.raw))


def amend(session: Session, **fields: object) -> None:
    session.set_section(msgspec.structs.replace(session.section(McpSection), **fields))


def _leave_out(budget: Budget, client: Client) -> None:
    done = {call.span for call in client.calls if call.status != "unanswered"}
    for span in [span for span in client.plan.features if span not in done] or ["the rest of the ordinary run"]:
        budget.leave_out(span)


def _trace(session: Session, trial: Trial, spans: Iterable[Span]) -> Counter[str]:
    """Count what the start that just ended did that could be put down to a read-only tool after its call."""
    outside = [span for span in spans if span.started >= trial.started and not span.name.startswith(tool_span(""))]
    events = session.calls(len(session.steps) - 1, Links(), Gaps())
    changes = [one for one in events if one.action in CHANGES and one.outcome != "failed" and one.time >= trial.started]
    late = (
        f"{span.name == 'shutdown'} {event.resource}"
        for event in changes
        for span in outside
        if span.started <= event.time < span.ended
    )
    unseen = set(trial.changed) - {path for event in changes for path in (event.resource, event.target)}
    return Counter([*late, *unseen, *["stayed"] * (not trial.exited)])


def _kept_state(session: Session) -> bool:
    """Say whether the start that just ended wrote anything that is not its launcher's."""
    events = session.calls(len(session.steps) - 1, Links(), Gaps())
    return any(
        one.action in CHANGES and one.outcome == "succeeded" and not _NO_STATE.match(one.resource) for one in events
    )


def _stamps(session: Session, section: McpSection) -> dict[str, str]:
    """A write through a descriptor that is already open leaves no event, so the files themselves are compared."""
    nodes = (node for root in {session.spec.workdir, *section.folders} for node in session.sandbox.walk(root))
    return {node.path: node.stamp for node in nodes if node.kind != "dir"}


def _problems(client: Client, expected: tuple[str, ...]) -> list[str]:
    problems = list(dict.fromkeys(client.problems))[:_MOST_PROBLEMS]
    features, called = client.plan.features, {call.span for call in client.calls}
    if uncalled := [span for span in features if span not in called]:
        problems.append(f"{len(uncalled)} of the things that it lists went uncalled, starting with the {uncalled[0]}")
    if not features and not problems:
        problems.append("the server lists no tools, resources or prompts, so there was nothing to call")
    keys = {feature.key for feature in features.values()}
    for name in expected:
        if keys and name not in keys:
            problems.append(f"arguments were given for {name}, which the server does not list. {suggest(name, keys)}")
    return problems
