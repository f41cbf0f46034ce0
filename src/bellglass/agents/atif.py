"""The Agent Trajectory Interchange Format (ATIF), as Harbor defines it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from bellglass.agents.registry import PRESETS
from bellglass.agents.trajectory import Call, Source, Step, Trajectory
from bellglass.errors import BellglassError
from bellglass.models.content import Json
from bellglass.record import codec
from bellglass.textfile import read_text

VERSION = "ATIF-v1.6"
MAX_CONTINUATIONS = 1000
# Where the shell tools of the agents that Harbor runs keep their command.
_SHELL_TOOLS = {
    **dict(preset.shell for preset in PRESETS.values()),
    "execute_bash": "command",
    "bash_command": "keystrokes",
}


class _Part(msgspec.Struct, frozen=True):
    type: str
    text: str | None = None


_Content = str | list[_Part] | None


class _ToolCall(msgspec.Struct, frozen=True):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]


class _Result(msgspec.Struct, frozen=True):
    source_call_id: str | None = None
    content: _Content = None


class _Observation(msgspec.Struct, frozen=True):
    results: list[_Result]


class _Step(msgspec.Struct, frozen=True):
    source: Source
    message: _Content = None
    timestamp: str | None = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    extra: dict[str, Any] | None = None


class _Agent(msgspec.Struct, frozen=True):
    name: str
    version: str = ""
    model_name: str | None = None


class _Document(msgspec.Struct, frozen=True):
    schema_version: str
    agent: _Agent
    steps: list[_Step]
    continued_trajectory_ref: str | None = None


def read_atif(path: Path) -> tuple[Trajectory, str]:
    """Read a file and its continuations. Also return the name of a continuation that is not beside it, if any."""
    documents = [_read_document(path)]
    seen = {path.name}
    while (name := documents[-1].continued_trajectory_ref or "") and len(seen) < MAX_CONTINUATIONS:
        # The file may come from anyone, so its reference leads only to a plain file in the same folder.
        try:
            following = path.with_name(name)
            if name in seen or following.is_symlink() or not following.is_file():
                break
        except (ValueError, OSError):
            break
        seen.add(name)
        documents.append(_read_document(following))
    agent = documents[0].agent
    steps = tuple(_steps([step for document in documents for step in document.steps]))
    return Trajectory(agent.name, agent.version, agent.model_name or "", steps, "imported"), name


def _read_document(path: Path) -> _Document:
    text = read_text(path)
    try:
        document: _Document = codec.loads(text.encode(), _Document)
    except ValueError as error:
        raise BellglassError(f"{path} is not an ATIF trajectory: {error}", "Name a record or an ATIF file") from None
    if not document.schema_version.startswith("ATIF-v1."):
        raise BellglassError(f"{path} is in the format {document.schema_version[:40]}", "Convert it to ATIF version 1")
    return document


def _steps(steps: list[_Step]) -> Iterator[Step]:
    number = 0
    for step in steps:
        tool_calls = step.tool_calls or []
        outputs: dict[str | None, list[str]] = {call.tool_call_id: [] for call in tool_calls}
        loose: list[str] = []
        for result in step.observation.results if step.observation else ():
            owner = result.source_call_id or (tool_calls[0].tool_call_id if len(tool_calls) == 1 else None)
            outputs.get(owner, loose).append(_text(result.content))
        failed = (step.extra or {}).get("failed_tool_calls")
        calls = []
        for call in tool_calls:
            number += 1
            name, texts = call.function_name, outputs[call.tool_call_id]
            command = str(call.arguments.get(_SHELL_TOOLS[name], "")) if name in _SHELL_TOOLS else ""
            output = "\n".join(texts) if texts else None
            has_failed = isinstance(failed, list) and call.tool_call_id in failed
            calls.append(Call(number, call.tool_call_id, name, call.arguments, command, output, has_failed))
        yield Step(step.source, _text(step.message), tuple(calls), step.timestamp or "", tuple(loose))


def _text(content: _Content) -> str:
    if isinstance(content, list):
        return "\n".join(f"[{part.type}]" if part.text is None else part.text for part in content)
    return content or ""


def write_atif(trajectory: Trajectory, session_id: str) -> str:
    agent = {"name": trajectory.agent, "version": trajectory.version, "model_name": trajectory.model or None}
    document = {
        "schema_version": VERSION,
        "session_id": session_id,
        "agent": agent,
        "steps": [_write_step(number, step) for number, step in enumerate(trajectory.steps, 1)],
        "final_metrics": {"total_steps": len(trajectory.steps)},
        "extra": {"account": trajectory.origin},
    }
    return json.dumps(document, indent=2)


def _write_step(number: int, step: Step) -> Json:
    calls = {call.id or f"call_{call.number}": call for call in step.calls}
    results: list[Json] = [
        {"source_call_id": call_id, "content": call.output}
        for call_id, call in calls.items()
        if call.output is not None
    ]
    results += ({"content": text} for text in step.observations)
    failed = [call_id for call_id, call in calls.items() if call.failed]
    optional = {
        "timestamp": step.time,
        "tool_calls": [
            {"tool_call_id": call_id, "function_name": call.tool, "arguments": call.arguments}
            for call_id, call in calls.items()
        ],
        "observation": results and {"results": results},
        "extra": failed and {"failed_tool_calls": failed},
    }
    required = {"step_id": number, "source": step.source, "message": step.message}
    return required | {key: value for key, value in optional.items() if value}
