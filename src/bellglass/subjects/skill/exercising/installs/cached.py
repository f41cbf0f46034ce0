"""The part of a skill's installs that the package cache answers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from bellglass.record.sections.skill import NPM, PYTHON, SKILLS
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Progress
from bellglass.subjects.packages.layers import can_replace_folders
from bellglass.subjects.packages.plain import has_scripts, manifest_request, npm_request, pip_request
from bellglass.subjects.packages.plan import NPM_CACHE, NPM_PREFIX, Answer, Request
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.reading.needs import Need

NODE = f"{SKILLS}/node_modules"
_TARBALLS = f"{NPM}/_cacache"
"""No more of `NPM` may be a mount: pnpm keeps its store there only if it can link from it to the workspace."""
_MOST_PREFIXES, _LONGEST_PREFIX = 20, 500


@dataclass
class Cached:
    answers: dict[Need, Answer] = field(default_factory=dict)
    layers: dict[str, list[Path]] = field(default_factory=dict)
    """By the path at which they are mounted."""
    files: list[Node] = field(default_factory=list)
    """What npm would have left beside them."""
    megabytes: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    """See `Plan.versions`."""
    locked: set[Need] = field(default_factory=set)
    passed_by: list[str] = field(default_factory=list)

    @property
    def mounts(self) -> list[Mount]:
        return [Mount(first, path, layers=tuple(later)) for path, (first, *later) in self.layers.items()]


def unique_needs(contents: Contents) -> list[Need]:
    unique: dict[tuple[str, tuple[str, ...], str], Need] = {}
    for need in contents.needs:
        unique.setdefault((need.manager, need.arguments, need.folder), need)
    return list(unique.values())


def prefix_of(need: Need, place: str) -> str:
    """Return the folder that an install goes to."""
    if need.manager == "pip":
        return PYTHON
    return SKILLS if need.arguments else f"{place}/{need.folder}".rstrip("/")


@contextmanager
def cached_packages(spec: Spec, contents: Contents, progress: Progress) -> Iterator[Cached]:
    """Hold the packages for as long as a sandbox has them mounted."""
    series: dict[str, list[Need]] = {}
    for need in unique_needs(contents):
        series.setdefault(prefix_of(need, contents.place), []).append(need)
    cached = Cached()
    with ExitStack() as stack:
        for prefix in [prefix for prefix in series if len(prefix) <= _LONGEST_PREFIX][:_MOST_PREFIXES]:
            _ask(stack, cached, spec, contents.skill.folder, prefix, series[prefix], progress)
        yield cached


def _ask(
    stack: ExitStack, cached: Cached, spec: Spec, skill: Path, prefix: str, needs: Sequence[Need], progress: Progress
) -> None:
    from bellglass.subjects.packages.sharing import shared

    plain = {need: request for need in needs if (request := _request(need, skill))}
    found = stack.enter_context(shared(spec, needs[0].manager, list(plain.values()), progress))
    answers = dict(zip(plain, found.plan.answers, strict=False))
    cached.passed_by += filter(None, [found.passed_by])
    for need, answer in answers.items():
        if not need.arguments and has_scripts(skill / need.folder, own=True):
            answers[need] = replace(answer, status="partial")
    runs_on_top = any(need not in answers or answers[need].status == "partial" for need in needs)
    if runs_on_top and not can_replace_folders():
        return
    cached.answers |= answers
    cached.locked |= {need for need in answers if plain[need].is_locked}
    cached.megabytes += found.plan.megabytes
    cached.versions |= found.plan.versions
    for tree in found.trees:
        if prefix == PYTHON:
            cached.layers.setdefault(PYTHON, []).append(tree)
            continue
        cached.layers[f"{prefix}/node_modules"] = [tree / NPM_PREFIX / "node_modules"]
        # A script may install the same packages again, somewhere else.
        cached.layers[_TARBALLS] = list(
            dict.fromkeys([*cached.layers.get(_TARBALLS, ()), tree / NPM_CACHE / "_cacache"])
        )
        names = ("package.json", "package-lock.json") if prefix == SKILLS else ()
        cached.files += (Node(f"{prefix}/{name}", content=tree / NPM_PREFIX / name) for name in names)


def _request(need: Need, skill: Path) -> Request | None:
    if need.manager == "pip":
        return pip_request(need.arguments, skill / need.folder)
    return npm_request(need.arguments) if need.arguments else manifest_request(skill / need.folder)
