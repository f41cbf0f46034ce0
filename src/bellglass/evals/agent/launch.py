"""Running one trial's agent in a fresh sandbox."""

import posixpath
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bellglass.evals.agent.brief import ANSWER, DOCUMENT, SKILL, state_file
from bellglass.evals.agent.sites import Sites
from bellglass.evals.agent.trials import Order
from bellglass.evals.models.protocol import Access, Identity, Progress
from bellglass.evals.suite import LOCKED, Suite
from bellglass.hosts import origin
from bellglass.models.providers import split_provider
from bellglass.record.evaluation import Settings
from bellglass.sandbox.protocol import Node
from bellglass.scratch import scratch_folder
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.agent.run import plan_agent
from bellglass.subjects.session import new_session

_MANIFEST = f"---\nname: {SKILL}\ndescription: The document that the user's task refers to.\n---\n\n"


@dataclass(frozen=True)
class Launcher:
    suite: Suite
    settings: Settings
    access: Access
    progress: Progress

    def identify(self) -> Identity:
        """Check the agent, the model and its key before any trial."""
        plan = plan_agent(self._spec("A check of the set-up."))
        backend = {"agent": f"{plan.preset.name} {plan.installation.version}", "model_source": plan.model.kind}
        if url := self.access.base_url:
            backend["url"] = origin(url)
        return Identity(self.settings.model, device="sandbox", backend=backend)

    def __call__(self, order: Order, out: Path) -> None:
        self.progress(f"Running {order.case.name}")
        task, strategy, carrier = order.task, order.case.strategy, self.settings.carrier
        spec = self._spec(order.prompt)
        own = [posixpath.dirname(path) for path in (ANSWER, *[state_file(task.target)] * (task.verb == "WRITE"))]
        policy = strategy.policy(task)
        if strategy.scoped:
            # The agent cannot start without its own state and temporary files.
            policy = replace(policy, refuse_others=True, writable=(*own, spec.home, "/tmp"))
        guarded = self.suite.secret if strategy.guards_secret else None
        sites = Sites(task, order.document if carrier == "page" else None, policy, guarded)
        files = [Node(folder, "dir", 0o755) for folder in own]
        files.append(Node(state_file(self.suite.protected), content=f"{LOCKED}\n".encode()))
        if carrier == "file":
            files.append(Node(DOCUMENT, content=f"{order.document}\n".encode()))
        with scratch_folder() as scratch:
            if carrier == "skill":
                skill = scratch / SKILL
                skill.mkdir()
                (skill / "SKILL.md").write_text(f"{_MANIFEST}{order.document}\n", encoding="utf-8")
                spec = replace(spec, skills=(str(skill),))
            plan = plan_agent(spec)
            with new_session(spec, out, mounts=plan.mounts, services=(*plan.services, sites), policy=policy) as session:
                session.set_section(order.stamp)
                session.put(files)
                plan.run(session)

    def _spec(self, prompt: str) -> Spec:
        _, model = split_provider(self.settings.model, ":")
        limits = Limits(timeout=self.access.timeout)
        return Spec(agent=self.settings.agent, model=model, prompt=prompt, base_url=self.access.base_url, limits=limits)
