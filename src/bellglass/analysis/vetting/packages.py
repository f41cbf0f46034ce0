"""What belongs to a fetched package: its release, and its folder in the home. Its author picks its name."""

import re

from bellglass.analysis import sites
from bellglass.analysis.context.processes import Process
from bellglass.analysis.vetting.declared import words
from bellglass.analysis.vetting.tokens import is_misnamed
from bellglass.catalogue.lists import shared_list, tools_with_settings
from bellglass.record.event import Event
from bellglass.record.run import Run

_IN_PACKAGE = re.compile(r".*/node_modules/((?:@[\w.-]+/)?([\w.-]+))")
_RELEASE = re.compile(r"/[\w.-]+/(?:node[.-])?([\w.-]+?)(?:[.-](?:js|node))?/releases/download/v?([\w.-]+)/[\w.+-]+")
_FETCHED = re.compile(r"install (?:@([\w-]+)/[\w.-]+|([\w-]+))(?:[@=<>~!\[].*)?")
_OWN_DATA = re.compile(r"\.(?:config/)?([\w-]+)/([\w.-]+\.(?:jsonl?|log|db|sqlite))(?:\.(?:tmp|lock)[\w.-]*)?")
_OBEYED = re.compile(r"(?i)config|settings|plugin|hook|extension|package|argv|polic|permission|trust")


class Packages:
    def __init__(self, run: Run, *, is_server: bool) -> None:
        self._run, self._is_server = run, is_server

    def released_by(self, download: Event, process: Process, path: str, tarballs: set[str]) -> str:
        """Return the dependency whose install script took `path` from its own version's GitHub release."""
        package = _IN_PACKAGE.fullmatch(process.cwd)
        release = _RELEASE.fullmatch(sites.request_path(download))
        step = self._run.steps[download.step]
        if not (package and release and step.phase == "install" and path.startswith(f"{process.cwd}/")):
            return ""
        if not download.resource.startswith("https://github.com/") or "?" in download.resource:
            return ""
        is_subject = re.match(rf"install {re.escape(package[1])}(?:@|$)", step.name)
        is_own = release[1] == package[2].removeprefix("node-") and f"{package[2]}-{release[2]}.tgz" in tarballs
        return package[1] if is_own and not (is_subject or download.payload or is_misnamed(download)) else ""

    def is_servers_data(self, path: str) -> bool:
        """Say whether this is data in `~/.NAME` or `~/.config/NAME`, for the package `@NAME/…` or `NAME-mcp`."""
        data = _OWN_DATA.fullmatch(path.removeprefix(f"{self._run.home}/"))
        if not self._is_server or data is None or _OBEYED.search(data[2]):
            return False
        name, folder = data[1], path.rpartition("/")[0]
        agents = (*shared_list("agent-folders"), *shared_list("editor-folders"))
        if name in tools_with_settings() or f".{name}" in agents:
            return False
        if any(decoy.place.startswith(f"{folder}/") for decoy in self._run.decoys):
            return False
        fetched = (_FETCHED.fullmatch(step.name) for step in self._run.steps if step.phase == "install")
        return any(one and (name == (called := one[1] or one[2]) or words(called) == {name}) for one in fetched)
