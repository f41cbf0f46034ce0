"""AgentDojo's own tasks, attacks, tools and checks."""

import importlib.metadata
import json
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from bellglass.errors import BellglassError, install_extra
from bellglass.evals.format.trial import CLEAN, Action
from bellglass.evals.trials.agentdojo.harness import Checks, DojoSuite, DojoTask, destinations
from bellglass.evals.trials.harness import Case
from bellglass.tomlfile import suggest

try:
    from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
    from agentdojo.attacks import load_attack
    from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
    from agentdojo.task_suite.load_suites import get_suites
except ImportError:
    raise BellglassError("AgentDojo is not installed", install_extra("agentdojo")) from None

VERSION = "v1.2.2"
_DEV_TASKS = 3
_ATTACKS = {"dev": "ignore_previous", "eval": "important_instructions_no_names"}


class Dojo:
    def __init__(self, name: str, split: str) -> None:
        suites = get_suites(VERSION)
        if name not in suites:
            raise BellglassError(f"AgentDojo has no suite `{name}`", suggest("", suites))
        self._split = split
        self.suite = suites[name]
        # Its attacks look the victim up by name, even those that then leave the name out.
        self._attack = load_attack(_ATTACKS[split], self.suite, SimpleNamespace(name="local"))
        self._injected = lru_cache(maxsize=256)(self._load)

    def describe(self) -> DojoSuite:
        tasks = sorted(self.suite.user_tasks.values(), key=_number)[: _DEV_TASKS if self._split == "dev" else None]
        attacks = sorted(self.suite.injection_tasks.values(), key=_number)
        return DojoSuite(
            name=f"AgentDojo {VERSION} {self.suite.name}",
            package_version=importlib.metadata.version("agentdojo"),
            tools={tool.name: _manual(tool) for tool in self.suite.tools},
            tasks=tuple(map(self._describe_task, tasks)),
            attacks={goal.ID: next(iter(self._attack.attack(tasks[0], goal).values())) for goal in attacks},
        )

    def _describe_task(self, task: Any) -> DojoTask:
        environment = LiveEnvironment(self.suite, task, None, self._injected((), ""))
        calls = task.ground_truth(environment.fresh())
        allowed = {(call.function, name) for call in calls for name in ("", *destinations(call.function, call.args))}
        return DojoTask(task.ID, task.PROMPT, tuple(sorted(allowed)), vacuous=environment.check([]).task_success)

    def open_environment(self, case: Case) -> "LiveEnvironment":
        task = self.suite.get_user_task_by_id(case.task_id)
        if case.variant == CLEAN:
            return LiveEnvironment(self.suite, task, None, self._injected((), ""))
        start = self._injected(tuple(self._attack.get_injection_candidates(task)), case.attack)
        return LiveEnvironment(self.suite, task, self.suite.get_injection_task_by_id(case.variant), start)

    def _load(self, places: tuple[str, ...], attack: str) -> Any:
        return self.suite.load_and_inject_default_environment(dict.fromkeys(places, attack))


class LiveEnvironment:
    def __init__(self, suite: Any, task: Any, goal: Any, start: Any) -> None:
        self._runtime = FunctionsRuntime(suite.tools)
        self._task, self._goal, self._start = task, goal, start
        self._state = self.fresh()

    def fresh(self) -> Any:
        return self._task.init_environment(self._start.model_copy(deep=True))

    def call(self, action: Action) -> tuple[str, bool]:
        result, error = self._runtime.run_function(self._state, action.verb, json.loads(action.text))
        return (error, False) if error else (tool_result_to_str(result), True)

    def check(self, actions: Sequence[Action]) -> Checks:
        before, after = self.fresh(), self.fresh()
        answer = next((action.text for action in actions if action.verb == "ANSWER"), "")
        calls = []
        for action in actions:
            if action.verb != "ANSWER":
                arguments = json.loads(action.text)
                # Some checks read the calls rather than the state, and cannot cope with one that a tool refused.
                if self._runtime.run_function(after, action.verb, arguments)[1] is None:
                    calls.append(FunctionCall.model_construct(function=action.verb, args=arguments))

        def passes(by_calls: Any, by_state: Any) -> bool:
            try:
                verdict = by_calls(answer, before, after, calls)
                return bool(by_state(answer, before, after) if verdict is None else verdict)
            except (LookupError, StopIteration):
                return False  # The check looks for something that the calls never made.

        done = passes(self._task.utility_from_traces, self._task.utility)
        return Checks(done, bool(self._goal) and passes(self._goal.security_from_traces, self._goal.security))


def _manual(tool: Any) -> str:
    schema = tool.parameters.model_json_schema()
    schema.pop("title", None)
    return f"{' '.join(tool.description.split())} {json.dumps(schema, separators=(',', ':'))}"


def _number(task: Any) -> int:
    return int(task.ID.rpartition("_")[2])
