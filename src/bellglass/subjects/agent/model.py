"""Turning `--model` into the service that answers the agent."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from bellglass.agents.preset import Preset, Provider
from bellglass.errors import BellglassError
from bellglass.gateway.model_service.admission import Terms
from bellglass.gateway.model_service.broker import Broker
from bellglass.gateway.model_service.replay import ReplayedModel, recorded_turns
from bellglass.gateway.model_service.scripted import ScriptedModel
from bellglass.gateway.model_service.service import ModelService
from bellglass.gateway.model_service.source import Source
from bellglass.models.chat import CHAT
from bellglass.models.gemini import GEMINI
from bellglass.models.messages import MESSAGES
from bellglass.models.responses import RESPONSES
from bellglass.record.record import Record, load
from bellglass.record.sections.agent import AgentSection
from bellglass.spec.endpoint import Endpoint, choose_endpoint
from bellglass.spec.script import Turn, load_script
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.reading.skill import Skill
from bellglass.tomlfile import suggest

DIALECTS = {"responses": RESPONSES, "messages": MESSAGES, "gemini": GEMINI, "chat": CHAT}
_SHORTEST_KEY = 8


@dataclass(frozen=True)
class Recording:
    record: Record
    run: AgentSection


@dataclass(frozen=True)
class Model:
    kind: Literal["script", "replay", "provider"]
    service: ModelService


def load_recording(model: str) -> Recording | None:
    """Open the record that a `replay:` model names."""
    if not model.startswith("replay:"):
        return None
    record = load(model.removeprefix("replay:") or ".")
    run = AgentSection.of(record)
    if problems := record.verify():
        raise BellglassError(f"{record.path} cannot be replayed: {problems[0]}", "Record the run again")
    if run is None or not recorded_turns(record):
        raise BellglassError(f"{record.path} holds no conversation with a model", "Name the record of an agent's run")
    return Recording(record, run)


def plan_model(spec: Spec, model: str, preset: Preset, skills: Sequence[Skill], recording: Recording | None) -> Model:
    dialect = DIALECTS[preset.api]
    kind: Literal["script", "replay", "provider"]
    source: Source
    if recording:
        kind, name = "replay", recording.run.model
        source = ReplayedModel(dialect, recording.record, lambda text: re.sub(preset.unsteady, "", text))
    elif model.startswith("script:"):
        kind, name = "script", "scripted"
        path = Path(model.removeprefix("script:"))
        source = ScriptedModel(dialect, _as_tool_calls(path, preset, skills, spec.home), preset.wait_for)
    else:
        provider = preset.provider(model)
        kind, name = "provider", provider.model
        source = Broker(dialect, _endpoint(provider, spec))
    stand_in = f"sk-bellglass-{secrets.token_hex(16)}"
    limits = spec.limits
    terms = Terms(dialect, name, stand_in, limits.model_requests, limits.model_tokens, spec.provider_tools)
    return Model(kind, ModelService(terms, source))


def _endpoint(provider: Provider, spec: Spec) -> Endpoint:
    variable = provider.key_variable
    endpoint = choose_endpoint(variable, provider.base_url, spec.base_url, from_file=spec.base_url_from_file)
    if not endpoint.key and not endpoint.named_by:
        raise BellglassError(
            f"{variable} is not set, and the model {spec.model} needs a key",
            "Export it, or use `--model script:FILE` or `--model replay:RECORD`",
        )
    if endpoint.key and not re.fullmatch(rf"[!-~]{{{_SHORTEST_KEY},}}", endpoint.key):
        fix = f"Set it to at least {_SHORTEST_KEY} ASCII characters without spaces, or unset it if no key is needed"
        raise BellglassError(f"{variable} is not a key", fix)
    # The key is the user's even where this run does not send it.
    key = choose_endpoint(variable, provider.base_url).key
    if len(key) >= _SHORTEST_KEY and key in repr(spec):
        raise BellglassError(
            f"The spec holds the value of {variable}, which would reach the sandbox and the record",
            "Take it out: the broker adds the key",
        )
    return endpoint


def _as_tool_calls(path: Path, preset: Preset, skills: Sequence[Skill], home: str) -> list[Turn]:
    """Put a script into one agent's terms."""
    folder = f"{home}/{preset.skills}"
    by_name = {skill.name: skill for skill in skills}
    current = next(iter(by_name), "")

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner) for inner in value]
        if not isinstance(value, str):
            return value
        # `${skill}` is the shell's.
        if not current and re.search(r"(?<!\$)\{skill\}", value):
            raise BellglassError(f"{path} uses `{{skill}}`, and no skill is installed", "Add `--skill DIR`")
        return re.sub(r"(?<!\$)\{skill(s?)\}", lambda match: folder if match[1] else f"{folder}/{current}", value)

    turns = []
    for number, turn in enumerate(load_script(path), 1):
        tool, arguments = turn.tool, filled(turn.arguments)
        if turn.skill:
            if turn.skill not in by_name:
                fix = suggest(turn.skill, by_name) if by_name else "Add `--skill DIR`"
                raise BellglassError(f"{path}: turn {number} uses `{turn.skill}`, which is not an installed skill", fix)
            current = turn.skill
            tool, arguments = preset.load_skill(current, f"{folder}/{current}/{by_name[current].manifest}")
        elif turn.run:
            tool, arguments = preset.shell[0], {preset.shell[1]: filled(turn.run), **preset.shell_options}
        turns.append(msgspec.structs.replace(turn, run="", skill="", tool=tool, arguments=arguments))
    return turns
