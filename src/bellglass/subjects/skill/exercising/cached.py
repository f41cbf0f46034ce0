"""The part of a skill's installs that the package cache answers."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from bellglass.record.sections.packages import Manager
from bellglass.record.sections.skill import SKILLS
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress
from bellglass.subjects.packages.plain import npm_request, pip_request
from bellglass.subjects.packages.plan import Answer, Request
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.reading.needs import Need

PYTHON, NODE = f"{SKILLS}/.python", f"{SKILLS}/node_modules"
_REPLACING_KERNEL = (6, 6)
"""Before it, a tmpfs cannot note that a folder of an overlay was replaced, as a package manager may do."""


@dataclass
class Cached:
    """What the cache has for one manager."""

    answers: dict[Need, Answer] = field(default_factory=dict)
    mount: Mount | None = None
    files: tuple[Node, ...] = ()
    """What the manager would have left beside the mount."""
    megabytes: float = 0.0
    passed_by: str = ""


def unique_needs(contents: Contents) -> list[Need]:
    unique: dict[tuple[str, tuple[str, ...], str], Need] = {}
    for need in contents.needs:
        unique.setdefault((need.manager, need.arguments, need.folder), need)
    return list(unique.values())


@contextmanager
def cached_packages(spec: Spec, contents: Contents, progress: Progress) -> Iterator[dict[Manager, Cached]]:
    """Hold the packages for as long as a sandbox has them mounted."""
    needs = unique_needs(contents)
    with ExitStack() as stack:
        yield {
            manager: _ask(stack, spec, contents, [need for need in needs if need.manager == manager], progress)
            for manager in dict.fromkeys(need.manager for need in needs)
        }


def _ask(stack: ExitStack, spec: Spec, contents: Contents, needs: list[Need], progress: Progress) -> Cached:
    from bellglass.subjects.packages.sharing import shared

    manager = needs[0].manager
    plain = {need: request for need in needs if (request := _request(need, contents))}
    found = stack.enter_context(shared(spec, manager, list(plain.values()), progress))
    answers = dict(zip(plain, found.plan.answers, strict=False))
    if not found.trees:
        return Cached(answers, passed_by=found.passed_by)
    runs_on_top = any(need.arguments and (need not in answers or answers[need].status == "partial") for need in needs)
    if runs_on_top and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _REPLACING_KERNEL:
        return Cached()
    first, *later = found.trees
    if manager == "pip":
        return Cached(answers, Mount(first, PYTHON, layers=tuple(later)), megabytes=found.plan.megabytes)
    files = tuple(Node(f"{SKILLS}/{name}", content=first / name) for name in ("package.json", "package-lock.json"))
    return Cached(answers, Mount(first / "node_modules", NODE, layers=()), files)


def _request(need: Need, contents: Contents) -> Request | None:
    if need.manager == "npm":
        return npm_request(need.arguments)
    return pip_request(need.arguments, contents.skill.folder / need.folder)
