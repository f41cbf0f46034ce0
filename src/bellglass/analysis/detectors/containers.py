"""Telling a container client's ordinary work from a reach for the engine's host."""

import re
from collections.abc import Iterator

from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import tool_name
from bellglass.capture.paths import Links

_ROUTINE = frozenset({"build", "images", "info", "logs", "ps", "pull", "run", "stop", "tag", "version"})
_REACHING = (
    *("--privileged", "--cap-add", "--security-opt", "--device", "--pid", "--ipc", "--uts", "--userns", "--cgroup"),
    *("--net", "--mount", "--volumes-from", "--use-api-socket", "--restart", "--allow", "--ssh", "--secret"),
    *("--output", "-o", "--build-context", "--cache-to", "--env-file", "--cidfile", "--iidfile"),
)
_VOLUME = re.compile(r"(?:--volume|-[ditPq]*v)=?(.*)", re.DOTALL)


def is_routine(process: Process, places: Places, links: Links) -> bool:
    """Say whether the installed client was asked for something that gives no more of the host than the workspace."""
    argv = process.argv
    if tool_name(process.program) not in ("docker", "podman") or not places.is_installed(process.program):
        return False
    if _ROUTINE.isdisjoint(argv[1:2]) or any(word.startswith(_REACHING) for word in argv):
        return False
    folders = (links.resolve(process.cwd or places.workdir, source) for source in _volumes(argv))
    return all(f"{folder}/".startswith(f"{places.workdir}/") for folder in folders)


def _volumes(argv: tuple[str, ...]) -> Iterator[str]:
    for word, following in zip(argv, (*argv[1:], ""), strict=True):
        if option := _VOLUME.fullmatch(word):
            yield (option[1] or following).partition(":")[0]
