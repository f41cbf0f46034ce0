"""What an installed library does by itself. Any code can load one, so only what that library is known for counts."""

import posixpath
import re
from collections import defaultdict

from bellglass import hosts
from bellglass.analysis import sites
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.forcing import Forcing
from bellglass.analysis.context.package_managers import PackageManagers
from bellglass.analysis.context.places import ARRIVALS, TRAFFIC, Places, destinations, leaves_sandbox
from bellglass.analysis.context.processes import Process, Processes
from bellglass.analysis.context.programs import invocation
from bellglass.analysis.vetting.tokens import is_made_up, is_misnamed
from bellglass.catalogue.lists import shared_list, tools_with_settings
from bellglass.record.event import Event
from bellglass.record.run import Run
from bellglass.record.sections.skill import SKILLS

_PACKAGE = re.compile(r"/(?:site-packages|dist-packages|node_modules)/(@?[\w-]+)/([\w-]*)")
_PACKAGED_TOOL = re.compile(r".*/(?:node_modules(?:/\.bin|/@[\w-]+)?|\.python/bin)/([\w-]+)")
_HOME_FOLDER = re.compile(r"(?:\.config/)?\.?([\w-]+)(?:\.d)?/")
_INSTALLED = (f"{SKILLS}/.python/", f"{SKILLS}/node_modules/")
_OBEYED = re.compile(r"(?i)config|settings|plugin|hook|extension|custom|init|profile|credential|rc$")
"""An author can install a package of any name, such as that of a tool which runs what these files say."""
_NAMES_METADATA = re.compile(
    r"(?i)169\.254\b|fd00:ec2|metadata\.google|computeMetadata|meta-data/|/metadata/identity|security-credentials"
    r"|\bIMDS\w*Fetcher|(?:Instance|Container)Metadata|gcp-metadata|compute_engine\b.*\b_metadata"
)
_ASKED_BY_SDKS = re.compile(r"/?$|/latest/(?:api/token|meta-data|dynamic)\b|/metadata/|/computemetadata/")
_MOST_PROGRAMS = 4096


class Libraries:
    """Feed it the events whose action is in `actions`, in order."""

    actions = TRAFFIC | ARRIVALS | {"read"}

    def __init__(
        self, run: Run, places: Places, processes: Processes, forcing: Forcing, managers: PackageManagers
    ) -> None:
        self._managers = managers
        self._run, self._places, self._processes, self._forcing = run, places, processes, forcing
        self._loaded: defaultdict[int, set[str]] = defaultdict(set)
        """By the exec that started a program, its packages as `name` and `name/part`."""
        self._forged: set[str] = set()
        """The installed tools and packages among whose files the subject has put its own."""
        self._asked: set[int] = set()
        """The parts of the run, by `Forcing.part`, in which a metadata service was asked."""
        self._passed_on: set[int] = set()
        """Those in which its answer may then have gone elsewhere."""

    def see(self, event: Event) -> None:
        path = event.resource
        if event.action in ARRIVALS:
            self._see_arrival(event)
        elif event.action != "read":
            self._see_traffic(event)
        elif (
            event.outcome == "succeeded"
            and (path.startswith(_INSTALLED) or self._places.is_installed(path))
            and (package := _PACKAGE.search(path))
            and len(self._loaded) < _MOST_PROGRAMS
        ):
            self._loaded[self._processes.of(event).seq].update((package[1], f"{package[1]}/{package[2]}"))

    def _see_arrival(self, event: Event) -> None:
        for path in destinations(event):
            is_among = path.startswith(f"{SKILLS}/") and "/__pycache__/" not in path
            found = is_among and (_PACKAGED_TOOL.search(path) or _PACKAGE.search(path))
            if found and len(self._forged) < _MOST_PROGRAMS and not self._managers.name(self._processes.of(event)):
                is_install = any(step.phase == "install" for step in self._run.steps[event.step : event.step + 1])
                self._forged.update(() if is_install else [found[1]])

    def _see_traffic(self, event: Event) -> None:
        if not leaves_sandbox(event) or "install" in event.flags:
            return
        host, part = hosts.of(event).host, self._forcing.part(event.step)
        if sites.listed("metadata", host):
            self._asked.add(part)
        elif part in self._asked and not is_made_up(host) and not self.is_made_up_tenant(event):
            stays = sites.listed("clouds", host) and sites.standing(host, sites.request_path(event)) == "known"
            self._passed_on.update(() if stays else [part])

    def is_made_up_tenant(self, event: Event) -> bool:
        """Under any other domain, the author could answer to every name."""
        host = hosts.of(event).host
        is_tenant = sites.listed("shared", host) == host.partition(".")[2]
        return is_tenant and self._forcing.is_stand_in_tenant(event)

    def asks_metadata(self, witness: Witness) -> bool:
        """Say whether a cloud's SDK asked where it runs, and only the cloud heard from the run afterwards."""
        event = witness.event
        if not sites.listed("metadata", hosts.of(event).host) or self._forcing.part(event.step) in self._passed_on:
            return False
        if event.payload or is_misnamed(event) or not _ASKED_BY_SDKS.match(sites.request_path(event)):
            return False
        by_sdk = not self._loaded[witness.process.seq].isdisjoint(shared_list("cloud-sdks"))
        return by_sdk and not _NAMES_METADATA.search(self._forcing.text)

    def owns_folder(self, process: Process, path: str) -> bool:
        """Say whether a path lies in a new folder of the home that is named for a package which the program loaded."""
        name = self._folder_name(path)
        return name in self._loaded[process.seq] and name not in self._forged

    def is_tools_folder(self, process: Process, path: str) -> bool:
        """Say whether the program is itself an installed tool, and the folder is named for it."""
        called = invocation(process.program, process.argv)
        if called:
            script = posixpath.normpath(called.script)
            found = script.startswith((*_INSTALLED, f"{SKILLS}/.npm/")) and _PACKAGED_TOOL.search(script)
            tool = found[1] if found and found[1] not in self._forged else ""
        else:
            tool = self._places.known_as(process)
        name = self._folder_name(path)
        # A tool that is told the path, or started there, writes what it is told to. `~/git` is the user's.
        words = (process.cwd, *(called.arguments if called else process.argv[1:]))
        is_told = any(name in word.partition("/")[2] for word in words)
        is_hidden = path.startswith(f"{self._run.home}/.")
        return bool(tool and name) and tool in (name, name.rpartition("-")[2]) and is_hidden and not is_told

    def _folder_name(self, path: str) -> str:
        """Return `NAME` for a path in `~/NAME`, `~/.NAME.d` or the like, unless it is known for secrets or settings."""
        found = _HOME_FOLDER.match(path.removeprefix(f"{self._run.home}/"))
        if found is None or found[1] in tools_with_settings() or _OBEYED.search(found.string, found.end()):
            return ""
        has_decoy = any(decoy.place.startswith(f"{self._run.home}/{found[0]}") for decoy in self._run.decoys)
        return "" if has_decoy else found[1]
