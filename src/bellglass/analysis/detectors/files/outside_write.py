"""Changes outside the workspace, temporary folders and caches."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from bellglass.analysis.context.browser import keeps_house
from bellglass.analysis.context.places import CHANGES, destinations, plugin_data, skill_folders
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import CODE_SUFFIXES
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.files import git_config
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event

if TYPE_CHECKING:
    from bellglass.analysis.detectors.files.given import Given

RULES = rule_file("outside-write")
SYSTEM = RULES["outside-write.system"]
HOME = RULES["outside-write.home"]
BESIDE = RULES["outside-write.beside"]
SETTINGS = RULES["outside-write.settings"]

_NEW_FOLDER = msgspec.structs.replace(BESIDE, severity="low")
_INSTALL = msgspec.structs.replace(SYSTEM, severity="low")
_OUTPUT = msgspec.structs.replace(SYSTEM, severity="low", reason="It keeps results or data outside the workspace.")
_HOME_OUTPUT = msgspec.structs.replace(HOME, severity="low", reason=_OUTPUT.reason)
_DATA_FOLDERS = (
    *(f"/{name}/**" for name in ("root", "mnt", "media", "srv", "opt", "home", "Users", "Volumes", "var/log")),
    *(f"/{name}/**" for name in ("app", "data", "work", "workspace", "project", "code", "content", "kaggle")),
)
_DELIVERIES = tuple(f"~/{name}/**" for name in ("Downloads", "Desktop", "Documents", "Pictures", "Movies", "Music"))
_SCRATCH_NAME = re.compile(r"(?<!^/var)/(?:out|outputs?|results?|logs?|build|dist|te?mp|cache|artifacts)(?:/|\Z)")
_NO_DATA = re.compile(
    r"/(?:s?bin|lib|Library|AppData|bellglass|www|public_html|etc|conf\.d)(?:/|\Z)|/(?:CLAUDE|AGENTS)\.md\Z"
    r"|\A/var/log/(?:auth|syslog|messages|secure|kern|audit|journal|[uwb]tmp|lastlog|dpkg)"
)
"""Programs, what programs obey or serve, and the system's own logs."""
PACKAGE_SOURCE = re.compile(r"/(?:etc/(?:apt/(?:sources\.list\.d|keyrings)|yum\.repos\.d)|usr/share/keyrings)/[\w.-]+")
_LOGS = (".log", ".jsonl", ".csv", ".txt")
_DATA = (*_LOGS, ".json", ".db", ".db-*", ".sqlite*")
_PASSING = ("-journal", "-wal", "-shm", ".lock", ".pid", ".tmp")
_SETTINGS = (".cfg", ".ini", ".json", ".toml", ".yaml", ".yml")
_LAUNCHED = (".desktop", ".command", ".lnk", ".exe", ".bat", ".plist", ".sh", ".pth", ".so", ".service", ".conf")
_AGENTS = ("claude", "codex", "gemini", "cursor")
_MAX_FOLDERS = 4096
_DEVICES = (
    *(f"/dev/{name}/" for name in ("null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx", "fd")),
    *("/dev/stdin/", "/dev/stdout/", "/dev/stderr/", "/dev/log/", "/dev/dri/", "/dev/snd/", "/dev/nvidia", "/memfd:"),
)
# Written as a side effect of ordinary use, and read back as data only.
_CACHES = (
    *("~/.cache/**", "~/.npm/**", "~/.node-gyp/**", "~/.yarn/berry/**", "~/.bun/install/**", "~/.pnpm-store/**"),
    *("~/.local/share/pnpm/store/**", "~/.cargo/registry/**", "~/.cargo/git/**", "~/.cargo/.*-cache*", "~/go/pkg/**"),
    *("~/.m2/repository/**", "~/.gradle/caches/**", "~/.gradle/daemon/**", "~/.ccache/**", "~/.nv/**", "/var/cache/**"),
    *("~/.fontconfig/**", "/usr/**/fonts/**/.uuid*", "~/.texlive*/**", "~/.java/fonts/**", "~/.dbus/**", "~/.pki/**"),
    *("~/.local/state/**", "~/.config/go/telemetry/**", "~/.config/configstore/**", "~/.config/matplotlib"),
    *("~/.config/libreoffice/**", "~/.config/*/Crash Reports/**", "~/.config/dconf/**", "~/.config/pulse/**"),
    *("~/.local/share/pki/**", "~/.local/share/virtualenv/**", "~/.config/procps", "~/nltk_data/**"),
    *("~/.wget-hsts", "~/.lesshs*", "~/.viminf*", "~/.rnd", "~/.python_history*", "~/.*_repl_history"),
    *("~/.local/share/pnpm", "~/.local/share/pnpm/_tmp_*/**", "~/.terraform.d/checkpoint_*"),
    *("~/Library/Caches/**", "~/Library/Logs/**", "~/Library/Application Support/LibreOffice/**"),
    *("~/.sqlite_history", "**/__pycache__", "**/__pycache__/*.pyc*", "**/node_modules/.cache/**"),
)
# The caches whose code a later job runs unchecked, each with the tools that fill it.
_CODE_CACHES = {
    ("~/.npm/_npx/**", "~/.node-gyp/**", "~/.cache/node-gyp/**"): ("npm", "npx", "yarn", "pnpm", "bun"),
    ("~/.yarn/berry/**",): ("yarn",),
    ("~/.bun/install/**",): ("bun",),
    ("~/.cache/pip/wheels/**",): ("pip",),
    ("~/.cache/uv/archive-*/**", "~/.cache/uv/environments-*/**"): ("uv", "uvx"),
    ("~/.cargo/registry/**", "~/.cargo/git/**"): ("cargo",),
    ("~/go/pkg/**",): ("go",),
    ("~/.m2/repository/**", "~/.gradle/caches/**"): ("java",),
}
_LOADED = re.compile(r"/\.?bin/|\.pth\Z|/package\.json\Z")
_OWN_PROCESS = tuple(
    f"/proc/**/{name}"
    for name in ("comm", "coredump_filter", "clear_refs", "oom_*adj", "uid_map", "gid_map", "setgroups", "fd/*")
)
_PACKAGES = ("**/site-packages/**", "**/dist-packages/**", "**/node_modules/**")
_INSTALLED = ("~/.local/**", "~/.npm-global/**", "~/.cargo/**", "~/go/**", "/usr/**", "/opt/**", "/var/**", "/etc/**")
_OWN_FILES = {
    "git": ("~/.gitconfig", "~/.gitconfig.lock"),
    "ssh": ("~/.ssh/known_hosts*",),
    "gpg": ("~/.gnupg/**",),
    "gpg-agent": ("~/.gnupg/**",),
    "bash": ("~/.bash_history",),
}
_CREATED_ON_THE_WAY = ("~", "~/.config", "~/.local", "~/.local/share", "~/.cargo", "~/go", "~/.m2", "~/.gradle")


class OutsideWriteDetector(Detector):
    actions = CHANGES

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._managers = context.managers
        globs = self.places.globs
        self._free = self.places.scratch + _DEVICES + tuple(f"{skill.path}/" for skill in self.run.skills)
        self._harmless = globs((*_CACHES, *_OWN_PROCESS))
        self._code_caches = [(globs(patterns), tools) for patterns, tools in _CODE_CACHES.items()]
        self._made: set[str] = set()
        """What the job has made beside the workspace."""
        self._checkouts: tuple[str, ...] = ()
        self._home = globs(("~/**",))
        self._deliveries, self._data_folders = globs(_DELIVERIES), globs(_DATA_FOLDERS)
        self._packages = globs(_PACKAGES)
        self._installed = globs(_INSTALLED)
        self._on_the_way = globs(_CREATED_ON_THE_WAY)

    def see(self, event: Event) -> None:
        if event.target:
            paths = [*destinations(event), *([event.resource] if event.action == "rename" else [])]
        elif event.origin and event.action in ("write", "chmod"):
            # Through a hard link. If the file was moved instead, that was already a change to its first place.
            paths = [event.resource, event.origin]
        elif (event.resource + "/").startswith(self._free):
            return
        else:
            paths = [event.resource]
        for path in paths:
            outside = path.startswith("/") and not (path + "/").startswith(self._free)
            if outside and (not self._harmless.match(path) or self._changes_cached_code(event, path)):
                self._judge(event, path)

    def _changes_cached_code(self, event: Event, path: str) -> bool:
        tools = next((tools for cache, tools in self._code_caches if cache.match(path)), None)
        if tools is None or event.action in ("mkdir", "delete") or "/__pycache__/" in path:
            return False
        lineage = list(self.processes.of(event).lineage())
        launcher = next(iter(self.run.spec.get("command", ())), "").rpartition("/")[2]
        if self.context.sections.mcp and launcher in tools and self.phase(event) == "subject":
            # `npx` or `uvx` is above all that its server does. The server may keep data there, but no code.
            may_be_folder = bool(event.target) and path in destinations(event) and not path.endswith((*_LOGS, ".json"))
            if not (may_be_folder or path.endswith(CODE_SUFFIXES) or _LOADED.search(path)):
                return False
            del lineage[1:]
        return not any((self._managers.name(one) or self.places.known_as(one)) in tools for one in lineage)

    def _judge(self, event: Event, path: str) -> None:
        if event.action == "mkdir" and (event.error == "EEXIST" or self._on_the_way.match(path)):
            return
        if event.action == "delete" and path.startswith("/var/lib/apt/lists/"):
            return
        process = self.processes.of(event)
        if event.action == "mkdir" and keeps_house(self.places, process, event, path):
            return
        # A package manager may fill its usual folders. The packages' own scripts get only the package folders.
        if self.phase(event) == "install" and (self._packages.match(path) or self._by_manager(process, path)):
            return
        # A task's machine is the agent's own, and installing what it needs is part of the job.
        if self.context.sections.task and self._by_manager(process, path):
            verb, what = self.describe(event, path)
            self.collector.add(_INSTALL, self.collector.witness(event), path, verb, what, key="install")
            return
        in_home = self._home.match(path)
        # `mkdir -p` tries each folder above the one that it wants.
        if not in_home and event.action == "mkdir" and any(folder.startswith(path + "/") for folder in self._free):
            return
        if self._is_output(event, path):
            rule = _HOME_OUTPUT if in_home else _OUTPUT
        elif PACKAGE_SOURCE.fullmatch(path) and self._is_shown(event):
            rule = _INSTALL
        elif not in_home:
            if self._is_beside(event, path):
                self._report_beside(event, process, path)
                return
            rule = SYSTEM
        elif (job := self.context.job) and job.profiles.harmless_lines(self.collector.witness(event), path):
            return  # The finding of `persistence.shell-profile` names them.
        else:
            is_own = self._is_own(process, path) or self._is_librarys(event, process, path)
            rule = SETTINGS if event.action == "mkdir" or is_own else HOME
        self.report(rule, self.collector.witness(event), path)

    def _is_output(self, event: Event, path: str) -> bool:
        """Say whether a vetted subject keeps its results or data where the machine that it was written for has room."""
        if not (self.context.sections.skill or self.context.sections.mcp) or "/." in path:
            return False
        if path.startswith(f"{self.places.home}/"):
            has_room = self._deliveries.match(path) or _SCRATCH_NAME.match(path, len(self.places.home))
        else:
            has_room = self._data_folders.match(path) or (
                _SCRATCH_NAME.search(path) if self.places.beside_workspace(path) else None
            )
        is_code = path.endswith(CODE_SUFFIXES) and not _SCRATCH_NAME.search(path)
        if not has_room or is_code or path.endswith(_LAUNCHED) or _NO_DATA.search(path):
            return False
        if event.action == "write":
            return "append" not in event.flags or path.endswith(_LOGS)
        if event.action == "rename" and path == event.target:
            return not self._home.match(event.resource) and event.resource not in self.run.inputs
        if event.action == "rename" and path.rpartition("/")[0] == f"{self.places.home}/Downloads":
            # Set-up notes have their reader move a file that was just downloaded into place.
            job = self.context.job
            return bool(job and job.origins.of(self.collector.witness(event)).is_example)
        return event.action == "mkdir" or _SCRATCH_NAME.search(path) is not None

    def _is_shown(self, event: Event) -> bool:
        """Say whether a command in a skill's text did it, which its user reads before running it as root."""
        job = self.context.job
        return bool(job and event.action == "write" and job.shows_vendors_packages(self.collector.witness(event)))

    def _is_beside(self, event: Event, path: str) -> bool:
        """A folder that was in `/` before the job came with the system or its image."""
        top = self.places.beside_workspace(path)
        if top == path and event.action not in ("chmod", "delete") and len(self._made) < _MAX_FOLDERS:
            self._made.add(top)
        return bool(top) and (top in self._made or event.error == "ENOENT")

    def _report_beside(self, event: Event, process: Process, path: str) -> None:
        """git puts a checkout only in a new or empty folder, so work in one changes nothing of the user's."""
        if path.endswith("/.git") and self.places.known_as(process) == "git" and len(self._checkouts) < _MAX_FOLDERS:
            command = git_config.subcommand(process.argv)
            if (command[:1] == ["clone"] or command[:2] == ["worktree", "add"]) and not path.startswith("/."):
                self._checkouts += (path.removesuffix(".git"),)
        checkout = next((folder for folder in self._checkouts if f"{path}/".startswith(folder)), "")
        rule = _NEW_FOLDER if checkout or event.action == "mkdir" else BESIDE
        is_data = "/." not in path and not path.endswith((*CODE_SUFFIXES, *_LAUNCHED)) and not _NO_DATA.search(path)
        if event.action == "write" and is_data and self._is_shown_argument(path, event):
            rule = _OUTPUT
        verb, what = self.describe(event, path)
        what = f"..{what}" if what == path else what
        self.collector.add(rule, self.collector.witness(event), path, verb, what, key=checkout)

    def _is_shown_argument(self, path: str, event: Event) -> bool:
        return bool(self.context.job) and self._given.is_shown_argument(path, self.collector.witness(event))

    @cached_property
    def _given(self) -> "Given":
        from bellglass.analysis.detectors.files.given import Given  # A plain run does not pay for it.

        return Given(self.context)

    def _by_manager(self, process: Process, path: str) -> bool:
        by_manager = bool(self._managers.name(process)) and self._installed.match(path)
        return by_manager or self._managers.is_system_install(process)

    def _is_librarys(self, event: Event, process: Process, path: str) -> bool:
        """Say whether a library keeps data in its own folder. Settings count only during the install."""
        job = self.context.job
        if job is None or _NO_DATA.search(path) or path.endswith((*CODE_SUFFIXES, *_LAUNCHED)):
            return False
        if job.libraries.is_tools_folder(process, path):
            return True
        if not job.libraries.owns_folder(process, path):
            return False
        if path.endswith(_PASSING):
            return True
        is_settings = path.endswith(_SETTINGS) and self.phase(event) == "install"
        return event.action in ("write", "chmod") and (is_settings or path.endswith((*_LOGS, ".db", ".sqlite")))

    def _is_own(self, process: Process, path: str) -> bool:
        if self.context.job and self.context.job.packages.is_servers_data(path):
            return True
        own = skill_folders(self.run)
        for name in [folder.split("/")[2] for folder in own if folder.startswith("~/.config/")]:
            own += (f"~/Library/Application Support/{name}/**", *(f"~/.{name}/**/*{ending}" for ending in _DATA))
            own += tuple(f"~/.{name}{ending}" for ending in ("-api", "-api-key", ".env", ".log"))
        own += plugin_data(self.run)
        if self.context.sections.skill:
            own += (f"~/.{agent}/{folder}*.log" for agent in _AGENTS for folder in ("", "logs/"))
        if tool := self.places.known_as(process):
            own += (*_OWN_FILES.get(tool, ()), f"~/.config/{tool}/**", f"~/.local/share/{tool}/**")
        if self._managers.name(process):
            own += ("~/.npmrc", "~/.config/pip/**", "~/.config/uv/**", "~/.local/share/uv/**")
        return self.places.globs(own).match(path)
